#include "unwind/search.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "unwind/study.h"

namespace stacksnap {
namespace {

constexpr size_t kNone = ~size_t{0};

// The trial walks soon run into one another, so together they form a tree, each node made once.
struct Node {
  WalkedFrame frame;
  Address sp = 0;
  const Module* module = nullptr;
  size_t caller = kNone;
  size_t doubted = 0;              // how many of the next callers are unproven
  std::optional<Verdict> verdict;  // of the whole walk from here, once it is known
};

struct Candidate {
  Address slot = 0;
  CallLink link = CallLink::Possible;
  size_t node = kNone;
};

class Search {
 public:
  explicit Search(Stepper& stepper) : stepper_(stepper), snapshot_(stepper.snapshot()) {}

  Found run(const Position& lost) {
    nodes_.push_back({stepper_.frame_at(lost), lost.sp(), lost.place.module});
    Found found{.verdict = choose_caller(0, lost, 0)};
    found.wants_own_stack = wants_own_stack_;
    size_t doubted = 0;
    for (const Node* node = nodes_.data(); node->caller != kNone;) {
      doubted = std::max(doubted, node->doubted);
      node = &nodes_[node->caller];
      found.callers.push_back({node->frame, node->sp});
      found.callers.back().frame.unproven = doubted > 0;
      doubted -= doubted > 0 ? 1 : 0;
    }
    return found;
  }

 private:
  // A dead chain of frames joins the live one at a frame of the wrong size, or of the wrong
  // function.
  bool credible(const Position& callee, const Position& caller) {
    const Site& site = *callee.place.site;
    if (site.kind != Site::Kind::Cfi || site.rule.is_signal_frame) return true;
    const std::optional<uint64_t> fp = callee.registers.get(arch::kFp);
    if (fp && site.rule.base == arch::kFp) {
      const std::optional<Distance>& size = fp_above_sp(*snapshot_.space, callee.place);
      if (size && size->exact() && *fp != callee.sp() + size->least) return false;
    }
    return stepper_.link(caller, callee) != CallLink::None;
  }

  // Returns the node for `at`, with its verdict known.
  size_t follow(Position at, unsigned nesting) {
    std::vector<size_t> chain;
    std::optional<Verdict> verdict;
    while (!verdict) {
      const std::tuple key(at.sp(), at.registers.pc, at.registers.get(arch::kFp).value_or(0));
      const auto [entry, is_new] = known_.try_emplace(key, nodes_.size());
      const bool joins = !is_new && nodes_[entry->second].verdict;
      const size_t node = joins ? entry->second : nodes_.size();
      if (!chain.empty()) nodes_[chain.back()].caller = node;
      chain.push_back(node);
      if (joins) {
        verdict = nodes_[node].verdict;
        break;
      }
      nodes_.push_back({stepper_.frame_at(at), at.sp(), at.place.module});
      const Step step =
          nodes_.size() < kMostFrames ? stepper_.step(at) : Step{{}, Verdict::TooDeep};
      if (!step.caller) {
        verdict = step.lost ? choose_caller(node, at, nesting + 1) : step.verdict;
      } else if (!credible(at, *step.caller)) {
        verdict = Verdict::Corrupt;
      } else {
        nodes_[node].doubted = step.unproven ? 1 : 0;
        at = *step.caller;
      }
    }
    for (const size_t node : chain) nodes_[node].verdict = verdict;
    return chain.front();
  }

  bool called_directly(const Position& at) {
    return at.place.site->kind == Site::Kind::Cfi && !stepper_.calls().has_other_ways_in(at.place);
  }

  struct Trials {
    std::vector<Candidate> candidates;  // from the lowest slot up
    bool cut = false;                   // some lie beyond the copy
    bool all_tried = true;
    Address first_return = 0;  // the lowest slot with any return address
  };

  Trials try_all(const Position& at, Range slots, unsigned nesting) {
    Trials trials;
    for (Address slot = slots.start; slot < slots.end; slot += kWord) {
      const std::optional<uint64_t> word = snapshot_.word_at(slot);
      if (!word || words_left_ == 0) {
        trials.cut |= !word && stepper_.off_copy(slot) == Verdict::CopyCut;
        trials.all_tried = !word;
        break;
      }
      --words_left_;
      if (!stepper_.is_return_address(*word) && !is_frame_record(slot, *word)) continue;
      if (trials.first_return == 0) trials.first_return = slot;
      const Step step = stepper_.step_through(at, slot);
      if (!step.caller) continue;
      const CallLink link = stepper_.link(*step.caller, at);
      if (link == CallLink::None || (link == CallLink::Possible && called_directly(at))) continue;
      trials.candidates.push_back({slot, link, follow(*step.caller, nesting)});
      trials.cut |= nodes_[trials.candidates.back().node].verdict == Verdict::CopyCut;
    }
    return trials;
  }

  // For the return addresses that a JIT's interpreter pushes, which follow no call.
  bool is_frame_record(Address slot, uint64_t word) const {
    const Mapping* mapping = snapshot_.space->find(word);
    if (mapping == nullptr || !mapping->executable || !mapping->path.empty()) return false;
    const uint64_t fp = snapshot_.word_at(slot - kWord).value_or(0);
    return fp > slot && snapshot_.word_at(fp);
  }

  // The C library's outermost frames, which call main or a thread's function through a pointer.
  // They call into the program only once, so no dead frames of the program's hang from them.
  bool starts_thread(size_t node) const {
    std::vector<const Node*> frames;
    for (; node != kNone && frames.size() <= 3; node = nodes_[node].caller) {
      frames.push_back(&nodes_[node]);
    }
    if (!frames.back()->frame.address.is_return) return false;  // a fiber's entry
    if (frames.size() != 3) return frames.size() < 3;
    return frames[0]->module == frames[1]->module && frames[1]->module != frames[2]->module;
  }

  // How many frames of the walk from `chosen` some other survivor does not share.
  size_t count_unshared(size_t chosen, const std::vector<Candidate>& survivors) const {
    if (survivors.size() == 1) return 0;
    std::map<std::pair<Address, Address>, size_t> depths;
    for (size_t node = chosen; node != kNone; node = nodes_[node].caller) {
      depths.emplace(std::pair(nodes_[node].sp, nodes_[node].frame.address.value), depths.size());
    }
    size_t unshared = 1;
    for (const Candidate& other : survivors) {
      auto shared = depths.end();
      for (size_t node = other.node; node != kNone && shared == depths.end();
           node = nodes_[node].caller) {
        shared = depths.find({nodes_[node].sp, nodes_[node].frame.address.value});
      }
      unshared = std::max(unshared, shared == depths.end() ? kNone : shared->second);
    }
    return unshared;
  }

  Verdict choose_caller(size_t node, const Position& at, unsigned nesting) {
    constexpr unsigned kMostNesting = 48;
    const Verdict failure =
        at.place.module != nullptr ? Verdict::NoUnwindInfo : Verdict::UnknownCode;
    if (nesting > kMostNesting) return failure;
    const Trials trials = try_all(at, stepper_.likely_slots(at), nesting);
    const auto is_direct = [](const Candidate& c) { return c.link == CallLink::Direct; };
    std::vector<Candidate> survivors = trials.candidates;
    std::erase_if(survivors, [&](auto& c) { return nodes_[c.node].verdict != Verdict::Complete; });

    if (survivors.empty() && nesting == 0 && snapshot_.is_away &&
        at.place.site->kind == Site::Kind::Cfi && stepper_.lacks_only_fp(at)) {
      return choose_on_own_stack(node, at);
    }
    if (survivors.empty()) {
      // Whatever spoils the stack further up, a direct call is still worth showing.
      const auto direct = std::ranges::find_if(trials.candidates, is_direct);
      const bool shown = direct != trials.candidates.end();
      if (shown) adopt(node, direct->node, kNone);
      if (trials.cut) return Verdict::CopyCut;
      return shown ? nodes_[direct->node].verdict.value_or(failure) : failure;
    }

    const Candidate lowest = survivors.front();
    if (std::ranges::any_of(survivors, is_direct)) {
      std::erase_if(survivors, [&](auto& c) { return !is_direct(c) && starts_thread(c.node); });
    } else if (starts_thread(lowest.node)) {
      survivors = {lowest};
    }
    const auto direct = std::ranges::find_if(survivors, is_direct);
    const Candidate& chosen = direct != survivors.end() ? *direct : survivors.front();
    // Of a frame whose shape is unknown, only the nearest return address is evidence. Any call
    // through a pointer further up would fit too, whatever frames lie in between.
    if (!is_direct(chosen) && !stepper_.lacks_only_fp(at) && chosen.slot != trials.first_return &&
        !is_frame_record(chosen.slot, snapshot_.word_at(chosen.slot).value_or(0))) {
      return failure;
    }
    // Every stack has a call through a pointer near its entry. It survives even if the true caller
    // was passed over because of damage above it.
    const bool passed_over = !is_direct(chosen) && chosen.slot != trials.candidates.front().slot;
    const size_t doubted = std::max<size_t>(count_unshared(chosen.node, survivors), passed_over);
    adopt(node, chosen.node, trials.all_tried ? doubted : kNone);
    return Verdict::Complete;
  }

  // For a sleeper's frame that has switched stacks, and keeps the way back in a register that
  // /proc does not show. Further stacks may lie between it and the thread's own.
  Verdict choose_on_own_stack(size_t node, const Position& at) {
    if (!snapshot_.has_own_stack) {
      wants_own_stack_ = true;
      return Verdict::CopyCut;
    }
    for (const Candidate& found : try_all(at, snapshot_.stacks.back().range(), 1).candidates) {
      if (found.link != CallLink::Direct || nodes_[found.node].verdict != Verdict::Complete)
        continue;
      adopt(node, found.node, 1);
      return Verdict::Complete;
    }
    return Verdict::NoUnwindInfo;
  }

  void adopt(size_t node, size_t caller, size_t doubted) {
    nodes_[node].caller = caller;
    nodes_[node].doubted = doubted;
  }

  Stepper& stepper_;
  const Snapshot& snapshot_;
  std::vector<Node> nodes_;
  std::map<std::tuple<Address, Address, Address>, size_t> known_;  // by sp, pc and fp
  bool wants_own_stack_ = false;
  size_t words_left_ = 2 * kMostFrames;
};

// The steps from the leaf whose next step leads to `outer`.
std::vector<Step> steps_towards(Stepper& stepper, const Position& leaf, const Place& outer) {
  std::vector<Step> steps;
  const AddressSpace& space = *stepper.snapshot().space;
  for (const Address link : stepper.calls().calls_between(space, outer, leaf.place)) {
    Position linked = leaf;
    linked.registers.set(arch::kReturnAddress, link);
    const Step step = stepper.step(linked);
    if (!step.caller) continue;
    const Step next = stepper.step(*step.caller);
    if (next.caller ? next.caller->place.address == outer.address : next.lost)
      steps.push_back(step);
  }
  return steps;
}

}  // namespace

Found search_for_callers(Stepper& stepper, const Position& lost) {
  return Search(stepper).run(lost);
}

Step step_without_link(Stepper& stepper, const Position& leaf, const FrameRule& rule) {
  constexpr uint64_t kLargestFrame = uint64_t{64} << 10;
  const Snapshot& snapshot = stepper.snapshot();
  const Address bottom = leaf.sp() + rule.offset;
  Step skipping;
  bool passed_one = false;
  for (Address slot = bottom; slot - bottom < kLargestFrame; slot += kWord) {
    const std::optional<uint64_t> word = snapshot.word_at(slot);
    if (!word && !skipping.caller && stepper.off_copy(slot) == Verdict::CopyCut) {
      return {.verdict = Verdict::CopyCut};
    }
    if (!word) break;
    if (!stepper.is_return_address(*word)) continue;
    const Place outer = stepper.sites().find(*snapshot.space, {*word & arch::kAddressBits, true});
    std::vector<Step> steps = steps_towards(stepper, leaf, outer);
    if (!steps.empty()) {
      steps.front().unproven = passed_one || steps.size() > 1;
      return steps.front();
    }
    passed_one = true;
    if (!skipping.caller) skipping = stepper.step_through(leaf, slot);
  }
  skipping.unproven = true;
  return skipping.caller ? skipping : Step{};
}

}  // namespace stacksnap
