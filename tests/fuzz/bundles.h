// Bundles made from parts, with every hash and signature right. Anyone can make a key, so what lies
// behind those checks is open to strangers too.
#pragma once

#include <string>
#include <string_view>

#include "tests/fuzz/target.h"

namespace snapvm::fuzz {

// Each part begins with a letter that says what it is:
//   O  an object. Later parts have its id in place of a letter from 'A' on, repeated 32 times.
//   P  the same, filled up with zeros to a page.
//   D  a delta against the object before it, which gives the next object.
//   B  a block, as it is.
//   1  nothing, but the bundle has format 1.
//   L  a BundleHeader.Image, to be left out.
//   E  an Entry, whose record's id puts it in a record.
//   V  that entry's Event.
//   S  the id of a snapshot whose objects are there.
// The same parts give the same bytes.
std::string SignedBundle(std::string_view input);

// Inputs for that.
Inputs SampleBundleParts();

// Whether it is intact, under the key of SignedBundle. If so, all of it must be readable.
bool VerifyBundle(std::string_view bundle);

}  // namespace snapvm::fuzz
