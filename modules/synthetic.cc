// Stands in for a costly function, in tests and experiments. On each packet it spends a set or
// random time, reads at random places of a table, and draws random numbers, as PacketMill's
// WorkPackage does.

#include <array>
#include <cmath>
#include <cstdint>
#include <memory>

#include "workers/base/random.h"
#include "workers/base/reservation.h"
#include "workers/nf/function.h"

namespace flowshift::synthetic {
namespace {

class Synthetic {
 public:
  static constexpr std::array<std::string_view, 7> kKeys{
      "cost", "distribution", "long_cost", "long_one_in", "reads", "memory", "randoms"};

  explicit Synthetic(Setup& setup) {
    setup.allow_lines();
    const Argument& arguments = setup.arguments();
    if (const auto reads = arguments.optional("reads")) {
      reads_ = reads->integer(1, kMostSteps);
      make_table(setup, arguments.required("memory"));
    } else if (const auto memory = arguments.optional("memory")) {
      memory->refuse("has no effect without 'reads'");
    }
    if (const auto randoms = arguments.optional("randoms")) {
      randoms_ = randoms->integer(1, kMostSteps);
    }
    if (reads_ + randoms_ == 0 || arguments.optional("cost")) {
      cost_ = arguments.required("cost").duration(0, kLongestCost);
    }
    if (const auto distribution = arguments.optional("distribution")) {
      is_exponential_ = distribution->choice({"constant", "exponential"}) == 1;
      if (cost_ == 0) distribution->refuse("has no effect without 'cost'");
    }
    if (arguments.optional("long_cost") || arguments.optional("long_one_in")) {
      long_cost_ = arguments.required("long_cost").duration(0, kLongestCost);
      long_one_in_ = arguments.required("long_one_in").integer(1, 1'000'000'000);
    }
  }

  Verdict process(Packet& packet, NoState& /*flow*/, Context& context) const {
    Random random(packet.sequence);
    if (const Nanos cost = draw_cost(random); cost != 0) context.spend(cost);
    for (std::size_t i = 0; i < reads_; ++i)
      use(table_->data<std::uint64_t>()[random.below(words_)]);
    for (std::size_t i = 0; i < randoms_; ++i) use(random.next());
    return Verdict::kForward;
  }

 private:
  static constexpr std::uint64_t kMostSteps = 100'000;
  static constexpr Nanos kLongestCost = 10 * kMillisecond;

  Nanos draw_cost(Random& random) const {
    const Nanos mean = long_one_in_ != 0 && random.below(long_one_in_) == 0 ? long_cost_ : cost_;
    if (!is_exponential_) return mean;
    return static_cast<Nanos>(-std::log(random.fraction()) * static_cast<double>(mean));
  }

  // Keeps the compiler from leaving out the work.
  static void use(std::uint64_t value) { asm volatile("" : : "r"(value)); }

  void make_table(Setup& setup, const Argument& size) {
    const double bytes = size.quantity(kByteUnits).value_or(0);
    if (bytes < 0x1p10 || bytes > 0x1p30) size.refuse("expected a size from 1KiB to 1GiB");
    setup.budget_table(size, static_cast<std::size_t>(bytes));
    words_ = static_cast<std::size_t>(bytes) / sizeof(std::uint64_t);
    table_ = std::make_unique<Reservation>(words_ * sizeof(std::uint64_t),
                                           Reservation::Pages::kHugeIfAvailable);
    // Untouched pages would all be the kernel's one page of zeros.
    std::fill_n(table_->data<std::uint64_t>(), words_, 1);
  }

  Nanos cost_ = 0;
  Nanos long_cost_ = 0;
  std::uint64_t long_one_in_ = 0;
  bool is_exponential_ = false;
  std::size_t reads_ = 0;
  std::size_t randoms_ = 0;
  std::size_t words_ = 0;
  std::unique_ptr<Reservation> table_;
};

const Registration<Synthetic> kSynthetic("synthetic");

}  // namespace
}  // namespace flowshift::synthetic
