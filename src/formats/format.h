// The table of output formats. A new one is a file with a Writer, and a row.
#pragma once

#include <span>

#include "formats/writer.h"

namespace stacksnap {

struct FormatSpec {
  enum Trait : unsigned {
    kForPeople = 1,  // by default, it leaves out a runtime's own frames
    kPerThread = 2,  // it needs each thread's name, state and wait, and who holds that
    kNames = 4,      // of threads
    kStates = 8,
    kIdle = 16,  // it tells idle samples from blocked ones
    kAddresses = 32,
    kStreams = 64,      // it keeps no StackId across a flush, so old stacks can be forgotten
    kCompares = 128,    // it can show a base
    kOnlyAddsUp = 256,  // one sample may stand for many rounds of a sleeping thread
  };

  std::string_view name;
  std::string_view endings;  // patterns of the file names that choose it
  std::unique_ptr<Writer> (*make)(const WriterSetup&);
  unsigned traits = 0;

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

using Format = const FormatSpec*;

// Null if there is none.
Format format_named(std::string_view name);
Format format_of_path(std::string_view path);
// "folded, top or svg", of those without these traits.
std::string format_names(unsigned without = 0);

extern const FormatSpec kFolded, kDump, kReport, kTop, kJsonl, kSvg, kPprof, kSpeedscope;

std::unique_ptr<Writer> make_folded_writer(const WriterSetup& setup);
std::unique_ptr<Writer> make_dump_writer(const WriterSetup& setup);
std::unique_ptr<Writer> make_report_writer(const WriterSetup& setup);
std::unique_ptr<Writer> make_top_writer(const WriterSetup& setup);
std::unique_ptr<Writer> make_jsonl_writer(const WriterSetup& setup);
std::unique_ptr<Writer> make_svg_writer(const WriterSetup& setup);
std::unique_ptr<Writer> make_pprof_writer(const WriterSetup& setup);
std::unique_ptr<Writer> make_speedscope_writer(const WriterSetup& setup);

}  // namespace stacksnap
