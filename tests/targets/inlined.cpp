// Sleeps below two inlined calls. The tests find the lines by the comments on them.
#include <string>

#include "target.h"

#define INLINED __attribute__((always_inline)) inline

namespace shop {

FRAME void rest() {
  ready();
  await_line();
  KEEP_FRAME();
}

namespace {
INLINED void count_coins() {
  rest();  // in count_coins
  KEEP_FRAME();
}
}  // namespace

template <typename Money>
struct Till {
  INLINED void add_up(Money /*unused*/) {
    count_coins();  // in add_up
    KEEP_FRAME();
  }
  FRAME std::string close(Money money) const {
    Till().add_up(money);  // in close
    return "closed";
  }
};

}  // namespace shop

int main(int count, char** /*unused*/) {
  return shop::Till<long>().close(count).empty();  // in main
}
