#include "formats/dump_chains.h"

#include <fmt/core.h>

#include <algorithm>

#include "findings/ledger.h"

namespace stacksnap {
namespace {

constexpr size_t kMostChains = 8;

std::string name_of(const Party& party) { return fmt::format("{} \"{}\"", party.tid, party.name); }

// `holder` is the one that the chain goes on with, if any.
std::string link_text(const Party& party, const Party* holder) {
  const Wait& wait = *party.wait;
  if (wait.held == Held::Child || wait.holder_is != HolderIs::Present) {
    return "waits for " + awaited_text(wait, party.pid, ", ");
  }
  std::string who = holder != nullptr ? name_of(*holder)
                                      : fmt::format("{} \"{}\"", wait.holder, wait.holder_name);
  if (holder != nullptr && holder->tid != holder->pid)
    who += fmt::format(" of process {}", holder->pid);
  if (wait.held != Held::Peer) return fmt::format("waits for {}, which {} holds", wait.on, who);
  if (wait.holder == party.pid) who = "its own process";
  const size_t others = wait.holders.size() - std::ranges::count(wait.holders, party.pid);
  if (others > 1) who += fmt::format(" (and {} more)", others - 1);
  if (wait.writes) return "writes to " + who;
  if (wait.on == "pipe") return "reads a pipe that " + who + " holds open";
  if (wait.on.starts_with('/')) return fmt::format("reads {}, which {} holds open", wait.on, who);
  return fmt::format("waits{} for {}", wait.on.empty() ? "" : " on " + wait.on, who);
}

// What follows "is".
std::string party_doing_text(const Party& party) {
  if (!party.wait) return std::string(state_name(party.state));
  if (party.wait->deadlock) return "deadlocked";
  const std::string where =
      "in " + party.wait->call + (party.wait->on.empty() ? "" : ", on " + party.wait->on);
  return party.judgement.doing == Doing::Idle ? "idle, " + where : where;
}

std::string chain_text(const Chain& chain) {
  std::string text =
      name_of(*chain[0]) + ' ' + link_text(*chain[0], chain.size() > 1 ? chain[1] : nullptr);
  for (size_t i = 1; i < chain.size(); ++i) {
    const Party& party = *chain[i];
    const Wait& link = *chain[i - 1]->wait;
    const bool is_outside = !party.sampled && chain[i - 1]->sampled && link.held != Held::Child;
    const bool ends_in_name = !text.ends_with(" holds") && !text.ends_with(" holds open");
    text += is_outside     ? fmt::format("; {} is outside this tree, and ", party.pid)
            : ends_in_name ? ", which "
                           : fmt::format("; {} ", party.tid);
    const Party* next = i + 1 < chain.size() ? chain[i + 1] : nullptr;
    text += next != nullptr || leads_on(party)
                ? link_text(party, next)
                : (is_outside ? "" : "is ") + party_doing_text(party);
  }
  return text;
}

}  // namespace

std::string deadlocks_text(const Parties& parties, const Palette& palette) {
  std::string text;
  for (const Chain& cycle : parties.deadlocks()) {
    text += '\n' + palette.alarm("Deadlock:") + '\n';
    for (const Party* member : cycle) {
      const Wait& wait = *member->wait;
      text += fmt::format("  {} {}{}\n", name_of(*member),
                          wait.held == Held::Peer
                              ? link_text(*member, nullptr)
                              : "waits for " + awaited_text(wait, member->pid, ", "),
                          wait.writes ? ", on " + wait.on + ", which is full" : "");
    }
  }
  return text;
}

std::string chains_text(const std::vector<Chain>& chains) {
  // Those that differ only in their numbers are told once.
  std::vector<std::pair<std::string, size_t>> lines;
  std::map<std::string, size_t> places;
  for (const Chain& chain : chains) {
    const std::string text = chain_text(chain);
    const auto [place, is_new] = places.try_emplace(pool_name(text), lines.size());
    if (is_new) lines.emplace_back(text, 0);
    ++lines[place->second].second;
  }
  std::string text;
  for (const auto& [line, count] : std::span(lines).first(std::min(lines.size(), kMostChains))) {
    text += "  " + line + (count > 1 ? fmt::format(" (and {} more like it)\n", count - 1) : "\n");
  }
  return lines.size() > kMostChains
             ? text + fmt::format("  ... and {} more, below\n", lines.size() - kMostChains)
             : text;
}

}  // namespace stacksnap
