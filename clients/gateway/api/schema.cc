#include "clients/gateway/api/schema.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/util/json_util.h>

#include "base/text.h"
#include "clients/gateway/json.h"
#include "proto/errors.h"

namespace snapvm::gateway::api {
namespace {

using google::protobuf::FieldDescriptor;

const FieldDescriptor* FindField(const Descriptor& type, const std::string& name) {
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->json_name() == name) return type.field(i);
  }
  return type.FindFieldByName(name);
}

Status Misshapen(const std::string& path, std::string_view fault) {
  return Error(v1::INVALID_REQUEST, Cat(path.empty() ? "the request" : Quoted(path), " ", fault));
}

Status CheckObject(const Descriptor& type, const Json& object, const std::string& path);

Status CheckValue(const FieldDescriptor& field, const Json& value, const std::string& path) {
  const Descriptor* type = field.message_type();
  if (type == nullptr) {
    return value.is_structured() || value.is_null() ? Misshapen(path, "must be a single value")
                                                    : OkStatus();
  }
  if (type->well_known_type() == Descriptor::WELLKNOWNTYPE_UNSPECIFIED) {
    return CheckObject(*type, value, path);
  }
  return value.is_string() ? OkStatus() : Misshapen(path, "must be a string");
}

// Protobuf's parser flattens nested arrays, takes one value for a list of it, and skips nulls in
// lists. So it is given only JSON of the right shape, and judges only single values.
Status CheckObject(const Descriptor& type, const Json& object, const std::string& path) {
  if (!object.is_object()) return Misshapen(path, "must be an object");
  for (const auto& [name, value] : object.items()) {
    const std::string inner = path.empty() ? name : Cat(path, ".", name);
    const FieldDescriptor* field = FindField(type, name);
    if (field == nullptr) {
      return Error(v1::INVALID_REQUEST, Cat(Quoted(inner), " is no field of ", type.full_name()));
    }
    if (name != field->json_name() && object.contains(field->json_name())) {
      return Misshapen(inner, Cat("is also given as ", field->json_name()));
    }
    if (value.is_null()) continue;
    if (!field->is_repeated()) {
      RETURN_IF_ERROR(CheckValue(*field, value, inner));
      continue;
    }
    if (field->is_map() ? !value.is_object() : !value.is_array()) {
      return Misshapen(inner, field->is_map() ? "must be an object" : "must be an array");
    }
    const FieldDescriptor& element = field->is_map() ? *field->message_type()->map_value() : *field;
    for (const Json& each : value) RETURN_IF_ERROR(CheckValue(element, each, inner + "[]"));
  }
  return OkStatus();
}

}  // namespace

Schema::Schema() {
  google::protobuf::FileDescriptorSet set;
  SNAPVM_CHECK(set.ParseFromArray(DescriptorSet().data(), DescriptorSet().size()));
  for (const google::protobuf::FileDescriptorProto& source : set.file()) {
    const google::protobuf::FileDescriptor* file = pool_.BuildFile(source);
    SNAPVM_CHECK(file != nullptr);
    for (int i = 0; i < file->service_count(); ++i) {
      const google::protobuf::ServiceDescriptor& service = *file->service(i);
      for (int j = 0; j < service.method_count(); ++j) methods_.push_back(service.method(j));
    }
  }
}

std::unique_ptr<Message> Schema::NewMessage(const Descriptor& type) const {
  return std::unique_ptr<Message>(factory_.GetPrototype(&type)->New());
}

StatusOr<std::unique_ptr<Message>> Schema::FromJson(const Descriptor& type,
                                                    std::string_view text) const {
  const StatusOr<Json> json = ParseJson(text);
  if (!json.ok()) return Error(v1::INVALID_REQUEST, ToStd(json.status().message()));
  RETURN_IF_ERROR(CheckObject(type, *json, ""));
  std::unique_ptr<Message> message = NewMessage(type);
  // Not `text`, in which a repeated key could hide a value from the check.
  const auto status = google::protobuf::util::JsonStringToMessage(Dump(*json), message.get());
  if (status.ok()) return message;
  return Error(v1::INVALID_REQUEST, Cat("the request is no ", type.full_name(), ": ",
                                        Printable(status.message().ToString(), 300)));
}

}  // namespace snapvm::gateway::api
