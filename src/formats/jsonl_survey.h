// The facts of a survey as JSON, for the writer and the reader alike.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/survey.h"

// In whole milliseconds. The limit leaves room for sums.
template <>
struct nlohmann::adl_serializer<stacksnap::Duration> {
  static void to_json(json& to, stacksnap::Duration time) {
    to = std::chrono::floor<std::chrono::milliseconds>(time).count();
  }
  static void from_json(const json& from, stacksnap::Duration& time) {
    time =
        std::chrono::milliseconds(static_cast<int64_t>(std::clamp(from.get<double>(), 0.0, 4e12)));
  }
};

namespace stacksnap {

NLOHMANN_JSON_SERIALIZE_ENUM(Connections::Kind, {{Connections::Kind::Request, "request"},
                                                 {Connections::Kind::Reply, "reply"},
                                                 {Connections::Kind::Connect, "connect"},
                                                 {Connections::Kind::Unaccepted, "unaccepted"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Connections, kind, on, count, unread, by_client,
                                                streams, answered, queue_is_full, since, peer)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ProcessFacts, pid, title, threads,
                                                unsampled_children, descriptors, descriptor_limit,
                                                major_faults, memory_stall, sockets_unseen,
                                                tcp_is_known, answered, connections)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Rival, pid, name, ran)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SurveyFacts, time, processes, rivals, troubles)

}  // namespace stacksnap
