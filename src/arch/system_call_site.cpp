#include "arch/system_call_site.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>

namespace stacksnap::arch {
namespace {

uint32_t word_before(const CodeBeforePc& code, size_t distance) {
  uint32_t word = 0;
  std::memcpy(&word, code.data() + code.size() - distance, sizeof word);
  return word;
}

}  // namespace

#if defined(__x86_64__)

SystemCallSite system_call_site(const CodeBeforePc& code) {
  const auto has = [&](size_t distance, std::initializer_list<uint8_t> bytes) {
    return std::equal(bytes.begin(), bytes.end(), code.end() - distance);
  };
  SystemCallSite site;
  site.foreign = has(2, {0xcd, 0x80});  // int $0x80, which sysenter returns after too
  if (has(7, {0xb8}) && word_before(code, 6) < 1024) site.number = word_before(code, 6);  // to %eax
  // Both wrappers fetch the sixth argument from their caller's stack last.
  site.wrapper = has(7, {0x4c, 0x8b, 0x4c, 0x24, 0x08}) ||            // mov 8(%rsp), %r9
                 (site.number && has(12, {0x44, 0x8b, 0x4c, 0x24}));  // mov N(%rsp), %r9d
  return site;
}

#else

SystemCallSite system_call_site(const CodeBeforePc& code) {
  const uint32_t last = word_before(code, 8);  // the instruction before the svc
  SystemCallSite site;
  if ((last & 0x7fe0001f) == 0x52800008) site.number = last >> 5 & 0xffff;  // mov x8, #N
  site.wrapper = last == 0xaa0703e6;                                        // mov x6, x7
  return site;
}

#endif

}  // namespace stacksnap::arch
