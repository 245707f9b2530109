// pprof's gzipped protocol buffer, with wall time, mappings, lines, inlines and labels.
#include <zlib.h>

#include <cmath>
#include <deque>
#include <limits>
#include <map>
#include <new>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "formats/format.h"
#include "formats/pprof_fields.h"
#include "profile/frame_text.h"
#include "profile/tally.h"

namespace stacksnap {
namespace {

// A message of integers alone. A field that is left out reads as zero.
std::string message(std::initializer_list<std::pair<int, uint64_t>> fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [field, value] : fields) {
    if (value != 0) writer.add_uint64(field, value);
  }
  return bytes;
}

class GzipStream {
 public:
  explicit GzipStream(Sink& sink) : sink_(sink) {
    constexpr int kWithGzipHeader = 16;
    constexpr int kMemoryLevel = 8;
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kWithGzipHeader,
                     kMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;
  ~GzipStream() { deflateEnd(&stream_); }

  void write(std::string_view bytes, int flush = Z_NO_FLUSH) {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream_.avail_in = bytes.size();
    char block[16 << 10];
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(block);
      stream_.avail_out = sizeof block;
      deflate(&stream_, flush);
      sink_.write({block, sizeof block - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

 private:
  Sink& sink_;
  z_stream stream_{};
};

// Writes the Profile message a field at a time, with each string, function and location once.
class PprofEncoder {
 public:
  PprofEncoder(const WriterSetup& setup, const RunInfo& run)
      : setup_(setup),
        period_(run.frequency > 0 ? std::llround(1e9 / run.frequency) : 0),
        out_(setup.sink) {
    // Our own reader knows a pprof file by this first field, so the strings follow it.
    write_field(profile_field::SampleType, message({{type_field::Type, 1}, {type_field::Unit, 2}}));
    for (const char* text : {"", "samples", "count"}) string(text);
    if (period_ > 0) {
      write_field(profile_field::SampleType, value_type("wall", "nanoseconds"));
      write_field(profile_field::PeriodType, value_type("wall", "nanoseconds"));
    }
    const int64_t comment = string("stacksnap: " + run.subject);
    out_.write(message({{profile_field::Time, run.started.count()},
                        {profile_field::Duration, run.elapsed.count()},
                        {profile_field::Period, period_},
                        {profile_field::Comment, comment}}));

    // pprof takes the first mapping for the program.
    for (FrameId id = 0; id < setup_.stacks.frame_count() && mappings_.empty(); ++id) {
      const Frame& frame = setup_.stacks.frame(id);
      if (frame.module && frame.module->path.starts_with('/') &&
          frame.module->name.find(".so") == std::string::npos) {
        mapping(frame);
      }
    }
  }

  // Folded text has no thread, and so no labels.
  void add_sample(StackId stack, uint64_t count, const Identity* who = nullptr, State state = {}) {
    std::string bytes;
    protozero::pbf_writer sample(bytes);
    const std::vector<uint64_t> locations = locations_of(stack);
    sample.add_packed_uint64(sample_field::Locations, locations.begin(), locations.end());
    const uint64_t values[] = {count, count * period_};
    sample.add_packed_uint64(sample_field::Values, values, values + (period_ > 0 ? 2 : 1));

    // Ids are text too: pprof would take a number for an amount.
    const auto label = [&](const std::string& key, const std::string& text) {
      if (text.empty()) return;
      sample.add_message(sample_field::Label, message({{label_field::Key, string(key)},
                                                       {label_field::Text, string(text)}}));
    };
    if (who != nullptr) {
      label("process", who->process);
      label("pid", std::to_string(who->pid));
      label("thread", who->thread);
      label("tid", std::to_string(who->tid));
      label("state", std::string(state_name(state)));
    }
    write_field(profile_field::Sample, bytes);
  }

  void finish() { out_.write({}, Z_FINISH); }

 private:
  // Innermost first. A location is a frame together with those that were inlined into it.
  std::vector<uint64_t> locations_of(StackId stack) {
    const std::vector<FrameId> frames = setup_.stacks.frames(stack);
    std::vector<uint64_t> locations;
    for (size_t end = frames.size(), start = end; start-- > 0;) {
      const bool is_inlined = setup_.stacks.frame(frames[start]).kind == FrameKind::Inlined &&
                              start > 0 &&
                              setup_.stacks.frame(frames[start - 1]).kind != FrameKind::Root;
      if (is_inlined) continue;
      locations.push_back(location(std::span(frames).subspan(start, end - start)));
      end = start;
    }
    return locations;
  }

  uint64_t location(std::span<const FrameId> frames) {
    StackId id = kEmptyStack;
    for (FrameId frame : frames) id = inlinings_.push(id, frame);
    written_.resize(inlinings_.size());
    if (written_[id]) return id;
    written_[id] = true;

    const Frame& outer = setup_.stacks.frame(frames.front());
    const auto address = static_cast<uint64_t>(outer.address.value_or(FileAddress{}));
    std::string bytes = message({{location_field::Id, id},
                                 {location_field::Mapping, mapping(outer)},
                                 {location_field::Address, outer.module ? address : 0}});
    protozero::pbf_writer writer(bytes);
    for (auto at = frames.rbegin(); at != frames.rend(); ++at) {
      const Frame& frame = setup_.stacks.frame(*at);
      writer.add_message(location_field::Line,
                         message({{line_field::Function, function(frame)},
                                  {line_field::Number, setup_.lines ? frame.line : 0}}));
    }
    write_field(profile_field::Location, bytes);
    return id;
  }

  // Where the system name equals the name, pprof strips the templates from it. So it has one only
  // to keep the mark of generated code for --read.
  uint64_t function(const Frame& frame) {
    // pprof adds functions up by name, and has a mark of its own only for the inlined ones.
    const std::string_view suffix = frame.kind == FrameKind::Kernel ? kind_suffix(frame) : "";
    const int64_t name = string(frame_label(frame, false).append(suffix));
    const int64_t folded = kind_suffix(frame) == "_[j]" ? string(frame_text(frame, false)) : 0;
    const int64_t file = setup_.lines ? string(frame.file) : 0;
    const auto [at, is_new] = functions_.try_emplace({name, file}, functions_.size() + 1);
    if (is_new) {
      write_field(profile_field::Function, message({{function_field::Id, at->second},
                                                    {function_field::Name, name},
                                                    {function_field::SystemName, folded},
                                                    {function_field::File, file}}));
    }
    return at->second;
  }

  // A module lies at its file addresses, so that the samples of all processes add up.
  uint64_t mapping(const Frame& frame) {
    if (!frame.module) return 0;
    const ModuleInfo& module = *frame.module;
    const int64_t path = string(module.path.empty() ? module.name : module.path);
    const int64_t build_id = string(module.build_id);
    const auto [at, is_new] = mappings_.try_emplace({path, build_id}, mappings_.size() + 1);
    if (is_new) {
      // Without HasFunctions, pprof would go looking for the file.
      write_field(profile_field::Mapping, message({{mapping_field::Id, at->second},
                                                   {mapping_field::Start, module.code.start},
                                                   {mapping_field::Limit, module.code.end},
                                                   {mapping_field::Offset, module.code_offset},
                                                   {mapping_field::File, path},
                                                   {mapping_field::BuildId, build_id},
                                                   {mapping_field::HasFunctions, 1},
                                                   {mapping_field::HasFiles, setup_.lines},
                                                   {mapping_field::HasLines, setup_.lines}}));
    }
    return at->second;
  }

  int64_t string(const std::string& text) {
    const auto [at, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) write_field(profile_field::String, text);
    return at->second;
  }

  std::string value_type(const std::string& type, const std::string& unit) {
    return message({{type_field::Type, string(type)}, {type_field::Unit, string(unit)}});
  }

  void write_field(int field, const std::string& bytes) {
    std::string encoded;
    protozero::pbf_writer(encoded).add_bytes(field, bytes);
    out_.write(encoded);
  }

  WriterSetup setup_;
  int64_t period_ = 0;  // in nanoseconds; 0 for folded text
  GzipStream out_;
  std::unordered_map<std::string, int64_t> strings_;
  std::map<std::pair<int64_t, int64_t>, uint64_t> functions_;  // by name and file
  std::map<std::pair<int64_t, int64_t>, uint64_t> mappings_;   // by path and build id
  Stacks inlinings_;  // a frame and those inlined into it, as a stack: its id is the location's
  std::vector<bool> written_;  // by location
};

// The samples of one thread, for as long as its names stay the same.
struct Thread {
  using Key = std::pair<StackId, State>;

  Identity identity;
  std::map<Key, uint64_t> counts;
  // A sleeper's next sample is nearly always like its last.
  std::pair<const Key, uint64_t>* last = nullptr;
};

bool has_same_labels(const Identity& a, const Identity& b) {
  return a.tid == b.tid && a.thread == b.thread && a.process == b.process;
}

class PprofWriter : public Writer {
 public:
  explicit PprofWriter(const WriterSetup& setup) : setup_(setup) {}

  void add(const Sample& sample) override {
    samples_ += sample.count;
    if (sample.origin == nullptr) return saved_.add(sample);
    const Identity& identity = sample.origin->identity;
    Thread*& thread = by_serial_[identity.serial];
    if (thread == nullptr || !has_same_labels(thread->identity, identity)) {
      thread = &threads_.emplace_back(Thread{identity});
    }
    const Thread::Key key{sample.stack, sample.origin->state};
    if (thread->last == nullptr || thread->last->first != key) {
      thread->last = &*thread->counts.try_emplace(key).first;
    }
    thread->last->second += sample.count;
  }

  void finish(const RunInfo& run) override {
    if (samples_ > std::numeric_limits<int64_t>::max()) {
      throw Error("the sum of the counts overflows pprof's 63 bits; scale the counts down");
    }
    PprofEncoder encoder(setup_, run);
    for (const auto& [stack, counts, base] : saved_.entries()) {
      encoder.add_sample(stack, counts.all);
    }
    for (const Thread& thread : threads_) {
      for (const auto& [key, count] : thread.counts) {
        encoder.add_sample(key.first, count, &thread.identity, key.second);
      }
    }
    encoder.finish();
  }

 private:
  WriterSetup setup_;
  uint64_t samples_ = 0;
  Tally saved_;
  std::deque<Thread> threads_;
  std::unordered_map<uint64_t, Thread*> by_serial_;
};

}  // namespace

std::unique_ptr<Writer> make_pprof_writer(const WriterSetup& setup) {
  return std::make_unique<PprofWriter>(setup);
}

}  // namespace stacksnap
