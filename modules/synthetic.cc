// Stands in for a costly function, in tests and experiments. On each packet it spends a set time,
// reads at random places of a table, and draws random numbers, as PacketMill's WorkPackage does.

#include <array>
#include <cstdint>
#include <memory>

#include "workers/base/random.h"
#include "workers/base/reservation.h"
#include "workers/engine/chain/function.h"

namespace flowshift::synthetic {
namespace {

class Synthetic {
 public:
  static constexpr std::array<std::string_view, 4> kKeys{"cost", "reads", "memory", "randoms"};

  explicit Synthetic(Setup& setup) {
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
      cost_ = arguments.required("cost").duration(0, 10 * kMillisecond);
    }
  }

  Verdict process(Packet& packet, NoState& /*flow*/, Context& context) const {
    if (cost_ != 0) context.spend(cost_);
    Random random(packet.sequence);
    for (std::size_t i = 0; i < reads_; ++i)
      use(table_->data<std::uint64_t>()[random.below(words_)]);
    for (std::size_t i = 0; i < randoms_; ++i) use(random.next());
    return Verdict::kForward;
  }

 private:
  static constexpr std::uint64_t kMostSteps = 100'000;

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
  std::size_t reads_ = 0;
  std::size_t randoms_ = 0;
  std::size_t words_ = 0;
  std::unique_ptr<Reservation> table_;
};

const Registration<Synthetic> kSynthetic("synthetic");

}  // namespace
}  // namespace flowshift::synthetic
