// The pure parts of reading CPython.
#include <doctest/doctest.h>

#include <random>

#include "runtimes/python/functions.h"
#include "runtimes/python/lines.h"

using namespace stacksnap::python;

TEST_CASE("each kind of line table gives back the lines that were written into it") {
  std::mt19937 random(8);
  for (int attempt = 0; attempt < 200; ++attempt) {
    std::string oldest;
    std::string middle;
    std::string newest;
    std::vector<int> lines;  // of each unit of two bytes
    int line = 10'000;
    for (int before = 0; lines.size() < 100;) {
      const int change = static_cast<int>(random() % 201) - 100;
      const int units = 1 + static_cast<int>(random() % 8);
      oldest += {static_cast<char>(2 * std::exchange(before, units)), static_cast<char>(change)};
      middle += {static_cast<char>(2 * units), static_cast<char>(change)};
      const int number = change < 0 ? -2 * change + 1 : 2 * change;
      if (change >= 0 && change <= 2) {
        newest += {static_cast<char>(0x80 | (10 + change) << 3 | (units - 1)), 4, 9};
      } else {
        newest += {static_cast<char>(0x80 | 13 << 3 | (units - 1)),
                   static_cast<char>(64 | (number & 63)), static_cast<char>(number >> 6)};
      }
      lines.insert(lines.end(), units, line += change);
    }
    for (int unit = 0; unit < 100; ++unit) {
      REQUIRE(line_until_3_9(oldest, 10'000, 2 * unit) == lines[unit]);
      REQUIRE(line_in_3_10(middle, 10'000, 2 * unit) == lines[unit]);
      REQUIRE(line_from_3_11(newest, 10'000, 2 * unit) == lines[unit]);
    }
  }
}

TEST_CASE("a path is shortened to what was imported") {
  CHECK(imported_path("/srv/app/shop/cart.py", "shop.cart") == "shop/cart.py");
  CHECK(imported_path("/srv/app/shop/__init__.py", "shop") == "shop/__init__.py");
  CHECK(imported_path("/srv/app/manage.py", "__main__") == "manage.py");
  CHECK(imported_path("/v/lib/python3.9/site-packages/pip/__main__.py", "__main__") ==
        "pip/__main__.py");
  CHECK(imported_path("/usr/lib/python3.11/_pydecimal.py", "decimal") == "_pydecimal.py");
  CHECK(imported_path("/srv/templates/a.html", "") == "/srv/templates/a.html");
  CHECK(imported_path("<string>", "shop.cart") == "<string>");
}
