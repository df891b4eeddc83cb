// Spends a set time on each packet: a stand-in for a costly function, in tests and experiments.

#include <array>

#include "workers/engine/chain/function.h"

namespace flowshift {
namespace {

class Synthetic {
 public:
  static constexpr std::array<std::string_view, 1> kKeys{"cost"};

  explicit Synthetic(Setup& setup)
      : cost_(setup.arguments().required("cost").duration(0, 10 * kMillisecond)) {}

  Verdict process(Packet& /*packet*/, NoState& /*flow*/, Context& context) const {
    context.spend(cost_);
    return Verdict::kForward;
  }

 private:
  Nanos cost_;
};

const Registration<Synthetic> kSynthetic("synthetic");

}  // namespace
}  // namespace flowshift
