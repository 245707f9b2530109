#include "formats/frame_names.h"

#include <algorithm>

#include "profile/frame_text.h"

namespace stacksnap {

FrameNames number_frames(const Stacks& stacks, bool lines) {
  std::vector<std::pair<std::string, FrameId>> texts;
  texts.reserve(stacks.frame_count());
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    texts.emplace_back(frame_text(stacks.frame(id), lines), id);
  }
  std::sort(texts.begin(), texts.end());

  FrameNames names{std::vector<NameId>(texts.size())};
  for (size_t i = 0; i < texts.size(); ++i) {
    if (i == 0 || texts[i].first != texts[i - 1].first) names.example.push_back(texts[i].second);
    names.of_frame[texts[i].second] = names.example.size() - 1;
  }
  return names;
}

}  // namespace stacksnap
