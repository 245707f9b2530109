// Reads Java objects. A collection may move them at any moment, so each is checked by its class.
#pragma once

#include "runtimes/hotspot/zgc.h"

namespace stacksnap::hotspot {

class JavaHeap {
 public:
  explicit JavaHeap(const Vm& vm);

  // The object that one of the JVM's own fields stands for, or 0.
  Address held_by(Address field) const;
  // During a collection, some references are still to the place that an object has left.
  bool is_same(Address one, Address other) const;
  Address class_of(Address object) const;

  // Where `object` has a field that a class of the JDK declares; 0 if it is not of that class.
  Address field(Address object, std::string_view owner, std::string_view name);
  // The object that such a field refers to, or 0.
  Address follow(Address object, std::string_view owner, std::string_view name);

  Address follow_static(Address klass, std::string_view name) const;
  std::optional<int> static_number(Address klass, std::string_view name) const;
  // The first `most` of an array of objects.
  std::vector<Address> elements(Address array, size_t most) const;

  // In UTF-8; empty unless it is a String.
  std::string text(Address string);

 private:
  struct Field {
    Address owner = 0;
    uint64_t offset = 0;
  };

  Address object_at(uint64_t reference) const;
  Address read_reference(Address place) const;
  Address static_field(Address klass, std::string_view name) const;
  uint64_t find_offset(Address klass, std::string_view name) const;

  Vm vm_;
  std::optional<Zgc> zgc_;
  // By names, which are literals.
  std::map<std::pair<std::string_view, std::string_view>, Field> fields_;
};

}  // namespace stacksnap::hotspot
