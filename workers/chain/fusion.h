// For the source that `flowshift compile` writes:
//
//   const Fusion<firewall::Firewall, nat::Nat> kChain;
//
// A chain of just those functions then runs as one loop, with direct calls. Each packet goes
// through all of them while its fields are in registers.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <utility>

#include "workers/nf/function.h"

namespace flowshift {
namespace detail {

template <typename... Ts>
class FusedStage final : public Stage {
  static constexpr std::size_t kCount = sizeof...(Ts);
  using Indexes = std::index_sequence_for<Ts...>;

 public:
  static std::unique_ptr<Stage> make(std::span<const Step> steps) {
    auto stage = std::make_unique<FusedStage>();
    if (steps.size() != kCount || !stage->adopt(steps, Indexes())) return nullptr;
    return stage;
  }

  // The packets all go one way.
  Progress process(Batch packets, std::size_t /*offset*/, Context& context) const override {
    return packets.front()->direction == Direction::kForward
               ? run(packets, context, Indexes())
               : run(packets, context, reversed(Indexes()));
  }

 private:
  template <std::size_t... kIndex>
  static auto reversed(std::index_sequence<kIndex...> /*indexes*/) {
    return std::index_sequence<kCount - 1 - kIndex...>();
  }

  template <std::size_t... kIndex>
  bool adopt(std::span<const Step> steps, std::index_sequence<kIndex...> /*indexes*/) {
    functions_ = {dynamic_cast<const TypedFunction<Ts>*>(steps[kIndex].function)...};
    offsets_ = {steps[kIndex].offset...};
    return (... && (std::get<kIndex>(functions_) != nullptr));
  }

  template <std::size_t... kIndex>
  [[gnu::noinline, gnu::flatten]] Progress run(Batch packets, Context& context,
                                               std::index_sequence<kIndex...> /*order*/) const {
    Context local = context;
    return process_each(packets, [&](Packet& packet) {
      Flow& flow = *packet.flow;
      Verdict verdict = Verdict::kForward;
      const auto passes = [&](Verdict next) { return (verdict = next) == Verdict::kForward; };
      if (packet.layout.is_plain) [[likely]] {
        const PlainPacket plain(packet);
        std::ignore = (... && passes(std::get<kIndex>(functions_)
                                         ->process_plain(packet, plain, flow.at(offsets_[kIndex]),
                                                         local, context)));
      } else {
        std::ignore =
            (... && passes(std::get<kIndex>(functions_)
                               ->process_aside(packet, flow.at(offsets_[kIndex]), context)));
      }
      return verdict;
    });
  }

  std::tuple<const TypedFunction<Ts>*...> functions_;
  std::array<std::size_t, kCount> offsets_{};
};

}  // namespace detail

template <typename... Ts>
struct Fusion {
  Fusion() { fusers().push_back(&detail::FusedStage<Ts...>::make); }
};

}  // namespace flowshift
