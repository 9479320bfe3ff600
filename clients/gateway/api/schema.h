// The methods of snapvm.v1, and their messages as JSON.
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/dynamic_message.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::gateway::api {

using google::protobuf::Descriptor;
using google::protobuf::Message;
using google::protobuf::MethodDescriptor;

// A FileDescriptorSet of proto/snapvm/v1/. The build generates this function.
std::string_view DescriptorSet();

// Safe from any thread. It must outlive its messages.
class Schema {
 public:
  Schema();

  const std::vector<const MethodDescriptor*>& methods() const { return methods_; }

  std::unique_ptr<Message> NewMessage(const Descriptor& type) const;

  // INVALID_REQUEST for a field that `type` lacks, a wrong value, or JSON past ParseJson's limits.
  StatusOr<std::unique_ptr<Message>> FromJson(const Descriptor& type, std::string_view text) const;

 private:
  google::protobuf::DescriptorPool pool_;
  mutable google::protobuf::DynamicMessageFactory factory_;
  std::vector<const MethodDescriptor*> methods_;
};

}  // namespace snapvm::gateway::api
