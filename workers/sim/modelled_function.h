#pragma once

#include "workers/nf/function.h"

namespace flowshift {

// Makes a function take time on the simulator's clock: so much for each packet, and so much for
// each captured byte from its transport header on.
class ModelledFunction final : public Function {
 public:
  ModelledFunction(std::unique_ptr<Function> inner, Nanos cost, double byte_cost)
      : inner_(std::move(inner)), cost_(cost), byte_cost_(byte_cost) {}

  Progress process(Batch packets, std::size_t offset, Context& context) const override {
    const Progress progress = inner_->process(packets, offset, context);
    const Batch seen = packets.first(std::min(progress.forwarded + 1, packets.size()));
    double bytes = 0;
    for (const Packet* packet : seen) {
      bytes +=
          packet->length - std::min<std::uint32_t>(packet->layout.transport_offset, packet->length);
    }
    context.spend(cost_ * seen.size() + static_cast<Nanos>(byte_cost_ * bytes));
    return progress;
  }

  std::size_t state_size() const override { return inner_->state_size(); }
  std::size_t state_alignment() const override { return inner_->state_alignment(); }
  void prefetch(const Preview& preview) const override { inner_->prefetch(preview); }
  Verdict open(Opening& opening, std::byte* state) override { return inner_->open(opening, state); }
  void close(Closing& closing, std::byte* state) override { inner_->close(closing, state); }
  std::uint32_t state_version() const override { return inner_->state_version(); }
  bool resume(Opening& opening, std::byte* state, std::span<const std::byte> saved,
              bool has_same_arguments) override {
    return inner_->resume(opening, state, saved, has_same_arguments);
  }
  Nanos idle_limit(const Flow& flow, std::byte* state) const override {
    return inner_->idle_limit(flow, state);
  }
  bool is_expendable(const Flow& flow, std::byte* state) const override {
    return inner_->is_expendable(flow, state);
  }
  void trim(std::byte* state, Nanos idle, Context& context) const override {
    inner_->trim(state, idle, context);
  }
  bool delegate(Delegation& packets, std::byte* state) const override {
    return inner_->delegate(packets, state);
  }
  bool delegate(Delegation6& packets, std::byte* state) const override {
    return inner_->delegate(packets, state);
  }
  bool is_cacheable() const override { return inner_->is_cacheable(); }
  void name_counters(std::byte* state, CounterSet& counters) const override {
    inner_->name_counters(state, counters);
  }
  void credit(std::byte* state, Direction direction, NicCount count,
              Context& context) const override {
    inner_->credit(state, direction, count, context);
  }
  void adjust(const Argument& change) const override { inner_->adjust(change); }
  bool inherit(const Function& former) const override { return inner_->inherit(former); }
  void report(Gauges& gauges) const override { inner_->report(gauges); }
  Fields describe(std::byte* state) const override { return inner_->describe(state); }

 private:
  std::unique_ptr<Function> inner_;
  Nanos cost_;
  double byte_cost_;
};

}  // namespace flowshift
