// A flame graph in one file: a still picture, and the data and script to zoom and search it.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "findings/differences.h"
#include "formats/call_tree.h"
#include "formats/escape.h"
#include "formats/format.h"
#include "formats/svg_script.h"
#include "formats/wording.h"
#include "profile/frame_text.h"

namespace stacksnap {
namespace {

// In pixels. The script draws by the same measures, which it is given with the data.
constexpr int kWidth = 1200;
constexpr int kMargin = 12;
constexpr int kHeader = 112;
constexpr int kFooter = 28;
constexpr int kRow = 17;
constexpr double kCharacter = 6.65;
constexpr double kNarrowest = 0.3;

// Past its first screen, a still picture ends where only slivers go on.
constexpr double kSliver = 12;
constexpr uint32_t kScreenRows = 36;

constexpr uint32_t kFewestRows = 4;
constexpr uint32_t kMostRows = 250;
// About 15 MB of data.
constexpr size_t kMostNodes = 1'000'000;

// A box's class is w (warm), c (cool) or z (idle), then its shade; or else its trend.
constexpr std::string_view kSvgStyle = R"css(
text { font: 11px "DejaVu Sans Mono", Menlo, Consolas, monospace; fill: #1d2129 }
#page, #band { fill: #fff }
#subject { font: bold 17px system-ui, sans-serif }
#facts, #matched, #reset, #search, #hidden, .note, .view text {
  font: 13px system-ui, sans-serif; fill: #555e6c }
#matched, #reset { text-anchor: end }
#reset { fill: #1a63c4 }
#search { box-sizing: border-box; width: 100%; height: 100%; padding: 0 8px;
  border: 1px solid #c3c9d2; border-radius: 4px }
#hidden, .note { fill: #8a5a00 }
.view rect { fill: #eef1f5; rx: 5px } .view text { text-anchor: middle }
.view.on rect { fill: #2f3b4c } .view.on text { fill: #fff }
#frames rect { rx: 2.5px }
#frames g, #reset, .view { cursor: pointer }
#frames g:hover, #frames .caller { opacity: .7 }
.w0 { fill: #f9946b } .w1 { fill: #faa066 } .w2 { fill: #fbab62 } .w3 { fill: #fcb665 }
.w4 { fill: #fdc16c } .wi { fill: #fedca8 } .wk { fill: #e8776f } .wj { fill: #ecd04c }
.wr { fill: #ecd0b9 }
.c0 { fill: #8db9f0 } .c1 { fill: #96c1f2 } .c2 { fill: #93c7ee } .c3 { fill: #a2cdf4 }
.c4 { fill: #acd4f4 } .ci { fill: #cfe6f9 } .ck { fill: #9aa2e6 } .cj { fill: #86d5d0 }
.cr { fill: #c6d3e3 }
.z0 { fill: #cfd6e1 } .z1 { fill: #d2d9e4 } .z2 { fill: #d6dce6 } .z3 { fill: #d9dfe8 }
.z4 { fill: #dce2ea } .zi { fill: #e6eaf0 } .zk { fill: #cfd0e4 } .zj { fill: #d0e0e2 }
.zr { fill: #e6eaf0 }
.u0 { fill: #fbd0c4 } .u1 { fill: #f8a48f } .u2 { fill: #f4785f } .same { fill: #e2e4e8 }
.d0 { fill: #cbdff8 } .d1 { fill: #9fc4f3 } .d2 { fill: #6fa6ec }
.gone { fill: #f6faff; stroke: #6fa6ec; stroke-width: .6 }
#frames .found rect { fill: #e07af0 }
)css";

// The second letter of a box's class: a shade for its name, or one for its kind.
char shade_of(const Frame& frame) {
  switch (frame.kind) {
    case FrameKind::Inlined:
      return 'i';
    case FrameKind::Kernel:
      return 'k';
    case FrameKind::Jit:
      return 'j';
    case FrameKind::Root:
    case FrameKind::Mark:
      return 'r';
    case FrameKind::Native:
    case FrameKind::Script:
      break;
  }
  // Our own hash, so that a function has the same shade in every picture.
  uint32_t hash = 0;
  for (char c : frame.name) hash = (hash + static_cast<uint8_t>(c)) * 0x9e3779b1U;
  return static_cast<char>('0' + (hash >> 16) % 5);
}

// The class of a box in a comparison: gone, noise, or up or down in one of three strengths.
std::string trend_of(const Change& change, const Yardstick& yardstick) {
  if (change.after == 0) return "gone";
  if (!yardstick.is_real(change)) return "same";
  const double points = yardstick.points(change);
  const double part =
      std::abs(points) / std::max(yardstick.before(change), yardstick.after(change));
  return {points > 0 ? 'u' : 'd', part < 0.2 ? '0' : part < 0.5 ? '1' : '2'};
}

// The root is at the top, so that it and the widest frames are on the first screen at any depth.
class Picture {
 public:
  // `pair` is null unless it is a comparison, and then has `stacks` and `tally`.
  Picture(const WriterSetup& setup, const RunInfo& run, const Stacks& stacks, const Tally& tally,
          const ProfilePair* pair)
      : setup_(setup),
        run_(run),
        stacks_(stacks),
        pair_(pair),
        has_states_(pair != nullptr ? pair->has_states : tally.has_states()),
        names_(number_frames(stacks, setup.lines)),
        tree_(build_call_tree(stacks, tally, names_, kMostNodes)),
        root_(tree_.nodes[0].counts),
        view_(root_.idle > root_.active() && root_.active() > 0 ? View::Active : View::All),
        boxes_(lay_out(tree_, view_)),
        yardstick_{change_of(tree_.nodes[0]), run.unit == 1, names_.example.size()},
        header_(kHeader + (pair != nullptr ? static_cast<int>(pair->notes.size()) * kRow : 0)) {}

  void draw() {
    uint32_t rows = kFewestRows;
    uint32_t deepest = 0;
    for (size_t i = 0; i < boxes_.size(); ++i) {
      const uint32_t depth = tree_.nodes[i].depth;
      if (pixels(boxes_[i].width) >= kSliver) rows = std::clamp(depth + 1, rows, kMostRows);
      if (pixels(boxes_[i].width) >= kNarrowest) deepest = std::max(deepest, depth);
    }
    rows = std::max(rows, std::min(deepest + 1, kScreenRows));
    write(fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">
<title>{3}: {4}</title>
<style>{2}</style>
<rect id="page" width="100%" height="100%"/>
<g id="frames">
)",
                      kWidth, header_ + static_cast<int>(rows) * kRow + kFooter, kSvgStyle, title(),
                      facts()));
    for (size_t i = 0; i < boxes_.size(); ++i) {
      if (tree_.nodes[i].depth < rows && pixels(boxes_[i].width) >= kNarrowest) draw_box(i);
    }
    write("</g>\n");
    draw_header(deepest < rows ? "" : "Deeper frames are not drawn: a browser shows them.");
    write_data();
    write(fmt::format("<script><![CDATA[{}]]></script>\n</svg>\n", kSvgScript));
  }

 private:
  void write(std::string_view text) { setup_.sink.write(text); }

  double pixels(double samples) const {
    return samples == 0 ? 0 : samples / boxes_[0].width * (kWidth - 2 * kMargin);
  }

  const Frame& frame_of(NameId name) const { return stacks_.frame(names_.example[name]); }

  Change change_of(const CallNode& node) const {
    return {count_in(view_, node.base), count_in(view_, node.counts)};
  }

  std::string title() const { return xml_text(fit_text(run_.subject, 80)); }

  std::string facts() const {
    if (pair_ == nullptr) return run_text(run_, root_.all);
    return fmt::format("{}; the base has {}", run_text(run_, root_.all),
                       samples_text(pair_->base_total.all, run_.unit));
  }

  std::string legend() const {
    std::string text;
    const auto key = [&](std::string_view colour, std::string_view meaning) {
      text += fmt::format(R"(<tspan class="{}" dx="14">■</tspan> {})", colour, meaning);
    };
    const auto share = [&](std::string_view colour, std::string_view name, uint64_t count) {
      key(colour, fmt::format("{} {:.1f}%", name, percent(count, root_.all)));
    };
    if (pair_ != nullptr) {
      key("u2", "its share grew");
      key("d2", "shrank");
      key("same", yardstick_.is_sampled ? "within noise" : "the same");
      text += R"(<tspan class="d2" dx="14">□</tspan> vanished, as wide as it was)";
    } else if (has_states_ && root_.all > 0) {
      share("w2", "running", root_.running);
      share("c2", root_.idle > 0 ? "blocked" : "waiting", root_.active() - root_.running);
      if (root_.idle > 0) share("z2", "idle", root_.idle);
    }
    return text;
  }

  // Each button has what its view hides, for the script to show.
  void draw_switch() {
    constexpr int kButton = 72;
    int x = kMargin;
    std::string hidden;
    for (const auto& [view, name] : {std::pair(View::All, "all"), std::pair(View::Active, "active"),
                                     std::pair(View::Running, "running")}) {
      const bool has_idle = root_.idle > 0 || tree_.nodes[0].base.idle > 0;
      if (!(has_idle && view != View::Running) && !(has_states_ && view != View::Active)) continue;
      const auto share = [&, of = view](const Counts& all) {
        return percent(all.all - count_in(of, all), all.all);
      };
      std::string hides;
      if (view != View::All) {
        hides = fmt::format("{} time is hidden: {:.1f}% of the samples",
                            view == View::Active ? "Idle" : "Waiting", share(root_));
        if (pair_ != nullptr)
          hides += fmt::format(", and {:.1f}% of the base", share(pair_->base_total));
      }
      if (view == view_) hidden = hides;
      write(fmt::format(R"(<g id="{0}" class="view{1}"><title>{2}</title>)"
                        R"(<rect x="{3}" y="58" width="{4}" height="22"/>)"
                        R"(<text x="{5}" y="73">{0}</text></g>)",
                        name, view == view_ ? " on" : "", hides, x, kButton - 4,
                        x + kButton / 2 - 2));
      x += kButton;
    }
    write(fmt::format("\n<text id=\"hidden\" x=\"{}\" y=\"73\">{}</text>\n", x + 8, hidden));
  }

  void draw_header(std::string_view hint) {
    write(fmt::format(R"(<g id="header"><rect id="band" width="100%" height="{1}"/>
<text id="subject" x="{0}" y="27">{2}</text>
<text id="facts" x="{0}" y="47">{3}{4}</text>
)",
                      kMargin, header_ - 2, title(), facts(), legend()));
    draw_switch();
    for (size_t i = 0; pair_ != nullptr && i < pair_->notes.size(); ++i) {
      write(fmt::format("<text class=\"note\" x=\"{}\" y=\"{}\">{}</text>\n", kMargin,
                        kHeader - 14 + i * kRow, xml_text(pair_->notes[i])));
    }
    write(fmt::format("<text id=\"details\" x=\"{}\" y=\"{}\">{}</text></g>\n", kMargin,
                      header_ - 10, hint));
  }

  // From its left edge a box is warm as far as it ran, cool while it was blocked, and then pale.
  void draw_box(size_t index) {
    const CallNode& node = tree_.nodes[index];
    const bool is_root = node.depth == 0;
    std::string label = is_root ? "all" : frame_label(frame_of(node.name), setup_.lines);
    const char shade = is_root ? 'r' : shade_of(frame_of(node.name));
    const double x = kMargin + pixels(boxes_[index].left);
    const int y = header_ + static_cast<int>(node.depth) * kRow;
    const double span = pixels(boxes_[index].width);
    const double width = span > 2 ? span - 1 : span;
    const double room = (width - 5) / kCharacter;
    const Change change = change_of(node);

    write(fmt::format(
        "<g><title>{} ({}, {:.2f}%{})</title>", xml_text(label),
        samples_text(change.after, run_.unit), yardstick_.after(change),
        pair_ != nullptr ? fmt::format(", was {:.2f}%", yardstick_.before(change)) : ""));
    const auto fill = [&](const std::string& colour, uint64_t count) {
      write(fmt::format(R"(<rect class="{}" x="{:.1f}" y="{}" width="{:.1f}" height="{}"/>)",
                        colour, x, y,
                        count == 0 ? width : width * percent(count, change.after) / 100, kRow - 1));
    };
    if (pair_ != nullptr) {
      const std::string trend = trend_of(change, yardstick_);
      fill(trend, change.after);
      const std::string points = fmt::format(" {:+.1f}%", yardstick_.points(change));
      if (trend != "same" && room >= static_cast<double>(label.size() + points.size()))
        label += points;
    } else {
      const uint64_t active = std::min(node.counts.active(), change.after);
      const uint64_t running = has_states_ ? node.counts.running : change.after;
      if (active < change.after) fill({'z', shade}, change.after);
      if (running < active) fill({'c', shade}, active);
      if (running > 0) fill({'w', shade}, running);
    }
    if (room >= 4) {
      write(fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", x + 3, y + kRow - 5,
                        xml_text(fit_text(label, static_cast<size_t>(room)))));
    }
    write("</g>\n");
  }

  // Every node, the invisible too, so that zooming shows them and a search counts them. A node is
  // how far it is above the last one's callees, its name, and its samples in each view; and then
  // those of the base, if there is one.
  void write_data() {
    write(fmt::format(
        R"(<metadata id="profile">{{"margin":{},"header":{},"footer":{},"row":{},"rows":{},)"
        R"("character":{},"narrowest":{},"frequency":{},"unit":{},"hasStates":{},"compares":{},)"
        R"("threshold":{},"least":{},"nodes":[)",
        kMargin, header_, kFooter, kRow, kMostRows, kCharacter, kNarrowest, run_.frequency,
        run_.unit, has_states_, pair_ != nullptr, yardstick_.threshold(), tree_.least));
    std::vector<uint32_t> indices(names_.example.size());
    std::string labels = R"("all")";
    std::string shades = "r";
    uint32_t callees_depth = 0;
    for (const CallNode& node : tree_.nodes) {
      if (node.depth > 0 && indices[node.name] == 0) {
        indices[node.name] = shades.size();
        labels += ",\n" + xml_text(json_string(frame_label(frame_of(node.name), setup_.lines)));
        shades += shade_of(frame_of(node.name));
      }
      char text[192];
      char* end =
          fmt::format_to(text, "{}{},{}", node.depth == 0 ? "" : ",\n", callees_depth - node.depth,
                         node.depth == 0 ? 0 : indices[node.name]);
      for (const Counts& counts : {node.counts, node.base}) {
        end = fmt::format_to(end, ",{},{},{}", counts.all, counts.active(), counts.running);
        if (pair_ == nullptr) break;
      }
      write(std::string_view(text, end));
      callees_depth = node.depth + 1;
    }
    write(fmt::format("],\n\"shades\":\"{}\",\n\"labels\":[{}]}}</metadata>\n", shades, labels));
  }

  const WriterSetup& setup_;
  const RunInfo& run_;
  const Stacks& stacks_;
  const ProfilePair* pair_;
  bool has_states_;
  FrameNames names_;
  CallTree tree_;
  Counts root_;
  View view_;  // that it opens on
  std::vector<Box> boxes_;
  Yardstick yardstick_;
  int header_;
};

class SvgWriter : public Writer {
 public:
  explicit SvgWriter(const WriterSetup& setup) : setup_(setup), compares_(setup.compares) {}

  void add(const Sample& sample) override {
    compares_ = compares_ || sample.in_base;
    compares_ ? comparison_.add(sample) : tally_.add(sample);
  }

  void finish(const RunInfo& run) override {
    if (compares_ || run.has_pair) {
      comparison_.add(tally_);
      const ProfilePair pair = comparison_.align(Detail::Frames);
      return Picture(setup_, run, pair.stacks, pair.tally, &pair).draw();
    }
    tally_.find_states(setup_.stacks);
    Picture(setup_, run, setup_.stacks, tally_, nullptr).draw();
  }

 private:
  WriterSetup setup_;
  bool compares_;
  Tally tally_;
  Comparison comparison_{setup_.stacks, setup_.lines};
};

}  // namespace

std::unique_ptr<Writer> make_svg_writer(const WriterSetup& setup) {
  return std::make_unique<SvgWriter>(setup);
}

}  // namespace stacksnap
