// Stacks, filters and the writers of profiles, on samples made up here.
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "app/outputs.h"
#include "core/text.h"
#include "formats/call_tree.h"
#include "formats/wording.h"
#include "os/fd.h"
#include "profile/frame_text.h"

using namespace stacksnap;

namespace {

// "p;q|a;b" has the root frames p and q. A frame's address is its depth plus `offset`.
StackId stack_of(Stacks& stacks, std::string_view text, uint64_t offset = 0) {
  StackId stack = kEmptyStack;
  std::string_view roots = text.find('|') == text.npos ? "" : take_until(text, '|');
  while (!roots.empty()) {
    const std::string name(take_until(roots, ';'));
    stack = stacks.push(stack, stacks.intern({name, FrameKind::Root}));
  }
  while (!text.empty()) {
    Frame frame = parse_frame(take_until(text, ';'));
    frame.address = FileAddress{++offset};
    stack = stacks.push(stack, stacks.intern(frame));
  }
  return stack;
}

std::string text_of(const Stacks& stacks, StackId stack) {
  std::string text;
  for (FrameId id : stacks.frames(stack)) text += ';' + frame_text(stacks.frame(id), true);
  return text.substr(1);
}

std::string filtered(const FilterOptions& options, std::string_view text) {
  Stacks stacks;
  const std::optional<StackId> result =
      Filters(options, true, stacks).apply(stack_of(stacks, text));
  return result ? text_of(stacks, *result) : "dropped";
}

std::string random_stack(std::mt19937& random) {
  std::string text = "a";
  for (size_t more = random() % 14; more > 0; --more) text += {';', "abcd"[random() % 4]};
  return text;
}

std::vector<Pattern> patterns(const char* source) { return {Pattern("--test", source)}; }

// One output, into memory.
struct Capture {
  explicit Capture(Format format, FilterOptions filters = {})
      : outputs({{{path, format}}, std::move(filters)}) {}

  void add(std::string_view stack, uint64_t offset = 0, const SampleOrigin* origin = nullptr) {
    outputs.add({stack_of(outputs.stacks(), stack, offset), 1, origin});
  }
  std::string flush() {
    outputs.flush({});
    return read_file(path).value_or("");
  }
  std::string finish() {
    outputs.finish({.subject = "app", .frequency = 100, .elapsed = std::chrono::seconds(2)});
    return read_file(path).value_or("");
  }

  Fd file{memfd_create("output", 0)};
  std::string path = "/dev/fd/" + std::to_string(file.get());
  Outputs outputs;
};

uint64_t total_of(std::string_view folded) {
  uint64_t total = 0;
  while (!folded.empty()) {
    const std::string_view line = take_until(folded, '\n');
    total += parse_number<uint64_t>(line.substr(line.rfind(' ') + 1)).value_or(0);
  }
  return total;
}

}  // namespace

TEST_CASE("stacks: equal stacks have one id, and others have another") {
  std::mt19937 random(1);
  Stacks stacks;
  std::map<std::string, StackId> ids;
  for (int i = 0; i < 3000; ++i) {
    const std::string text = random_stack(random);
    const StackId id = stack_of(stacks, text);
    REQUIRE(ids.emplace(text, id).first->second == id);
    REQUIRE(text_of(stacks, id) == text);
  }
}

TEST_CASE("frame text: the marks come in their order, and read back") {
  const auto module = std::make_shared<const ModuleInfo>();
  const Frame frame{"f<[u8; 4]>", FrameKind::Inlined, true, module, {}, "/src/f.rs", 7};
  CHECK(frame_text(frame, false) == "f<[u8: 4]>?_[i]");
  CHECK(frame_text(frame, true) == "f<[u8: 4]>? (f.rs:7)_[i]");
  CHECK(parse_frame("g? (f.rs:7)_[i]") == Frame{"g", FrameKind::Inlined, true, {}, {}, "f.rs", 7});
  CHECK(frame_text({" "}, false) == "[unknown]");
}

TEST_CASE("filters: --focus drops the other stacks, and --skip-after keeps them") {
  CHECK(filtered({.focus = patterns("b")}, "p|a;b;c") == "p;a;b;c");
  CHECK(filtered({.focus = patterns("x")}, "p|a;b;c") == "dropped");
  CHECK(filtered({.skip_after = patterns("x")}, "p|a;b;c") == "p;a;b;c");
  CHECK(filtered({.skip_after = patterns("^b")}, "b1;q|[incomplete];a;b;c;b") == "b1;q;b;c;b");
  CHECK(filtered({.ignore = patterns("^a"), .skip_after = patterns("b")}, "p|a;b") == "dropped");
}

TEST_CASE("filters: recursion folds into one turn") {
  const FilterOptions collapse{.collapse_recursion = true};
  CHECK(filtered(collapse, "f|f;f;f;g") == "f;f;g");
  CHECK(filtered(collapse, "m;a;b;c;a;b;b;c;a;b;c;z") == "m;a;b;c;z");
  CHECK(filtered(collapse, "a;b;a") == "a;b;a");
  CHECK(filtered(collapse, "f (f.c:5);f (f.c:3)_[i]") == "f (f.c:3)");
  CHECK(filtered(collapse, "read;read_[k]") == "read;read_[k]");
}

TEST_CASE("filters: collapsing keeps the ends and every call, and twice is as once") {
  const auto calls = [](const std::string& text) {
    std::set<std::string> found;
    for (size_t i = 0; i + 2 < text.size(); i += 2) {
      if (text[i] != text[i + 2]) found.insert(text.substr(i, 3));
    }
    return found;
  };
  std::mt19937 random(2);
  const FilterOptions collapse{.collapse_recursion = true};
  for (int i = 0; i < 2000; ++i) {
    const std::string text = random_stack(random);
    CAPTURE(text);
    const std::string once = filtered(collapse, text);
    REQUIRE(filtered(collapse, once) == once);
    REQUIRE(once.front() == text.front());
    REQUIRE(once.back() == text.back());
    REQUIRE(std::ranges::includes(calls(text), calls(once)));
    REQUIRE(std::set(once.begin(), once.end()).size() + (once.size() == 1 && text.size() > 1) ==
            std::set(text.begin(), text.end()).size());
  }
}

TEST_CASE("filters: every sample is written or counted as dropped, also across forgetting") {
  std::mt19937 random(3);
  Capture capture(&kFolded, {patterns("b"), patterns("d"), patterns("c"), true});
  uint64_t kept = 0;
  for (int i = 1; i <= 2000; ++i) {
    const std::string text = random_stack(random);
    kept += text.find('b') != text.npos && text.find('d') == text.npos;
    capture.add(text);
    if (i % 300 != 0) continue;
    capture.flush();
    REQUIRE(capture.outputs.forget_stacks());
    REQUIRE(capture.outputs.stacks().size() == 1);
  }
  CHECK(total_of(capture.finish()) == kept);
  CHECK(capture.outputs.filtered_out() == 2000 - kept);
}

TEST_CASE("folded: a flush has the counts since the last, merged by text") {
  Capture capture(&kFolded);
  capture.add("p|main;f", 10);
  capture.add("p|main;f", 20);
  CHECK(capture.flush() == "p;main;f 2\n");
  capture.add("p|main;f", 10);
  CHECK(capture.finish() == "p;main;f 2\np;main;f 1\n");
}

TEST_CASE("folded: no line looks like a comment, a message or a difference") {
  Capture capture(&kFolded);
  for (const char* stack : {"#p|f", "stacksnap: p|f", "worker 2|", "worker 2|f 1.5", ""}) {
    capture.add(stack);
  }
  CHECK(capture.finish() ==
        "[unknown] 1\n\\x23p;f 1\nstacksnap:_p;f 1\nworker 2;f_1.5 1\nworker_2 1\n");
}

TEST_CASE("top: one table at the end, with no root frames and with running beside waiting") {
  const SampleOrigin running{.state = State::Running};
  const SampleOrigin waiting{.state = State::Sleeping};
  Capture capture(&kTop);
  capture.add("p|main;f;f", 0, &running);
  CHECK(capture.flush().empty());
  CHECK(capture.outputs.forget_stacks());
  for (int i = 0; i < 3; ++i) capture.add("p|main;read", i, &waiting);
  CHECK(capture.finish() ==
        "app: 4 samples at 100 Hz over 2.0 s\n"
        "  SELF   TOTAL   RUNNING   WAITING  FUNCTION\n"
        " 75.0%   75.0%         -     30 ms  read\n"
        " 25.0%   25.0%     10 ms         -  f\n"
        "  0.0%  100.0%     10 ms     30 ms  main\n");
}

TEST_CASE("speedscope: samples stay in order, and a run of equal ones is stored once") {
  const SampleOrigin origin{{.pid = 1, .tid = 1, .serial = 1}};
  Capture capture(&kSpeedscope);
  for (int i = 0; i < 1000; ++i) capture.add("a;b", i % 2, &origin);
  capture.add("a", 0, &origin);
  capture.add("a;b", 0, &origin);
  CHECK_FALSE(capture.outputs.forget_stacks());
  CHECK(capture.finish().find(R"("samples":[[0,1],[0],[0,1]],"weights":[10000,10,10])") !=
        std::string::npos);
}

TEST_CASE("call tree: frames merge by name, and too many nodes cost only the narrowest") {
  Stacks stacks;
  Tally tally;
  for (int i = 0; i < 100; ++i) tally.add({stack_of(stacks, "a;n" + std::to_string(i)), 1});
  for (int i = 0; i < 2; ++i) tally.add({stack_of(stacks, "a;wide", i), 500'000});
  const FrameNames names = number_frames(stacks, false);
  CHECK(build_call_tree(stacks, tally, names, 1000).nodes.size() == 103);

  const CallTree tree = build_call_tree(stacks, tally, names, 50);
  REQUIRE(tree.nodes.size() == 3);
  CHECK(tree.least == 2);
  CHECK(tree.nodes[1].counts.all == 1'000'100);
  CHECK(tree.nodes[2].counts.all == 1'000'000);
  CHECK(lay_out(tree, View::All)[2].width == 1'000'000);
}

TEST_CASE("outputs: a reader that never reads can be given up on") {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const Fd reader(ends[0]);
  const Fd writer(ends[1]);
  Outputs outputs({{{"/dev/fd/" + std::to_string(writer.get())}}});
  CHECK(outputs.pipes().size() == 1);
  outputs.add({stack_of(outputs.stacks(), std::string(2 << 20, 'f'))});
  std::thread finisher([&] { outputs.finish({}); });
  while (outputs.blocked_for() < std::chrono::milliseconds(5)) std::this_thread::yield();
  outputs.stop_waiting();
  finisher.join();
  CHECK(outputs.blocked_for() == Duration());
}

TEST_CASE("wording: text is cut between characters, and wide ones count twice") {
  CHECK(fit_text("abcdef", 6) == "abcdef");
  CHECK(fit_text("abcdefg", 6) == "abcd..");
  CHECK(fit_text("ééééééé", 4) == "éé..");
  CHECK(fit_text("日本語です", 7) == "日本..");
  CHECK(fit_text("abc", 1) == ".");
}
