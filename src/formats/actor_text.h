// The phrases that findings are made of: who waits, for what, since when and where.
#pragma once

#include "findings/scene.h"

namespace stacksnap {

// "250 ms", "4.2 s", "41 s", "3 min".
std::string age_text(Duration age);

// "port 8080", "/run/app.sock", of a Connections' own address.
std::string port_text(std::string_view on);

// `4 threads "req-*"`, "50 goroutines", `912 "python3"`.
std::string actor_text(const Actor& actor);

// "has waited 42 s for a reply from 10.0.0.7:443", "is running".
std::string activity_text(const Scene& scene, const Actor& actor);

// `lead`, and then "main > serve (app.c:12)". Empty if it has no stack.
std::string location_text(const Scene& scene, const Actor& actor, const std::string& lead);

// One link to a line. The first `skipped` links have been told.
std::string chain_text(const Scene& scene, const Chain& chain, size_t skipped = 0);

}  // namespace stacksnap
