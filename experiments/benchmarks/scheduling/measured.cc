// The schedulers on real threads and two CPUs. Each figure is the median of five runs.

#include <stdexcept>

#include "experiments/benchmarks/benchmarks.h"
#include "experiments/benchmarks/scheduling/trial.h"
#include "workers/sched/topology.h"
#include "workers/tools/rig/claim_race.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

using enum SchedulingConfig::Mode;
using Source = Bench::Source;

constexpr int kRuns = 5;
constexpr Nanos kRunTime = kSecond;
constexpr SchedulingConfig kMetronomeOnVm{.mode = kMetronome, .vacation = 100 * kMicrosecond};
constexpr SchedulingConfig kHermesOnVm{.mode = kHermes, .interval = 50 * kMicrosecond};

struct Medians {
  Series cpu, median_us, p99_us, lost, hog, rate;
};

Medians measure_five(Trial trial, const Bench& bench) {
  Medians all;
  for (int run = 0; run < kRuns; ++run) {
    trial.load.seed = run;
    const Outcome outcome = measure(trial, bench);
    all.cpu.add(100 * outcome.cpus_used);
    all.median_us.add(outcome.latencies.percentile_us(50));
    all.p99_us.add(outcome.latencies.percentile_us(99));
    all.lost.add(100 * outcome.lost_share);
    all.rate.add(1 / outcome.seconds);
    all.hog.add(bench.hog_cpu
                    ? 100 * outcome.hog_rate / measure_hog_alone(*bench.hog_cpu, kRunTime / 4)
                    : 0);
  }
  return all;
}

void print_heading(std::string_view title) {
  fmt::print("{:<46}{:>8}{:>9}{:>9}{:>8}{:>7}\n", fmt::format("{} (measured)", title), "CPU %",
             "p50 us", "p99 us", "lost %", "hog %");
}

void print_run(const std::string& label, const Trial& trial, const Bench& bench) {
  const Medians all = measure_five(trial, bench);
  fmt::print("  {:<44}{:8.1f}{:9.1f}{:9.1f}{:8.3f}{:7.0f}\n",
             label + (trial.migrates ? ", migrating" : ""), all.cpu.median(),
             all.median_us.median(), all.p99_us.median(), all.lost.median(), all.hog.median());
}

std::array<unsigned, 2> two_cpus() {
  const std::vector<unsigned> cpus = allowed_cpus();
  if (cpus.size() < 2) throw std::runtime_error("this benchmark needs two CPUs");
  return {cpus[0], cpus[1]};
}

void measure_metronome() {
  const auto [first, second] = two_cpus();
  Bench bench{.source = Source::kSpinningThread, .cpus = {second}, .source_cpu = first};
  const auto trial = [](SchedulingConfig scheduling, double rate, bool migrates = false) {
    return Trial{.cores = migrates ? 2U : 1U,
                 .scheduling = scheduling,
                 .work = constant_work(kMicrosecond),
                 .load = steady(rate, kRunTime),
                 .migrates = migrates};
  };
  print_heading("Metronome");
  print_run("idle", trial(kMetronomeOnVm, 0), bench);
  print_run("100 kpps", trial(kMetronomeOnVm, 1e5), bench);
  print_run("100 kpps", trial(kMetronomeOnVm, 1e5, true), bench);
  print_run("100 kpps, busy polling", trial({}, 1e5), bench);
  bench.hog_cpu = second;
  print_run("100 kpps, with a hog", trial(kMetronomeOnVm, 1e5), bench);
  print_run("100 kpps, with a hog", trial(kMetronomeOnVm, 1e5, true), bench);
  print_run("100 kpps, busy polling, with a hog", trial({}, 1e5), bench);
}

void measure_shared_queue() {
  constexpr std::uint64_t kItems = 100'000'000;
  const ClaimRace race = race_for_claims(kItems, 4096);
  if (race.delivered_once != kItems) throw std::runtime_error("an item was lost or repeated");
  fmt::print("a shared queue (measured)\n  {} items once each, over a wrap and {} stalls\n",
             race.delivered_once, race.stalls);

  const auto [first, second] = two_cpus();
  const Bench bench{.source = Source::kPreloaded, .cpus = {first, second}};
  const auto rate = [&](std::size_t cores, SchedulingConfig scheduling, bool migrates = false) {
    return measure_five({.cores = cores,
                         .scheduling = scheduling,
                         .work = constant_work(5 * kMicrosecond),
                         .load = steady(1e5, kRunTime),
                         .migrates = migrates},
                        bench)
        .rate;
  };
  const Series one = rate(1, {});
  print_row("two threads over one, per_flow", (rate(2, {.mode = kShared}) / one).median());
  print_row("two threads over one, none",
            (rate(2, {.mode = kShared, .unordered = true}) / one).median());
  print_row("two groups of two over one thread, migrating",
            (rate(4, {.mode = kShared, .group = 2}, true) / one).median());
}

void measure_hermes() {
  const auto [first, second] = two_cpus();
  const auto bursts = [](Nanos time) { return time / (10 * kMillisecond) % 10 == 0 ? 1e5 : 0; };
  Trial trial{.cores = 2,
              .scheduling = kHermesOnVm,
              .work = constant_work(kMicrosecond),
              .load = {.rate = bursts, .duration = kRunTime}};
  Bench bench{.source = Source::kSleepingThread,
              .cpus = {first, second},
              .source_cpu = first,
              .hog_cpu = second};
  print_heading("Hermes, bursts of 100 kpps");
  using enum SchedulingConfig::Variant;
  for (const auto& [name, variant] :
       {std::pair{"priority", kPriority}, {"semi_direct", kSemiDirect}, {"indirect", kIndirect}}) {
    trial.scheduling.variant = variant;
    print_run(name, trial, bench);
  }
  Bench alone = bench;
  alone.hog_cpu.reset();
  print_run("indirect, without the hog", trial, alone);
  trial.cores = 3;
  trial.scheduling.dispatchers = 2;
  trial.migrates = true;
  bench.cpus = {first, first, second};
  print_run("indirect", trial, bench);
}

}  // namespace

void schedulers_measured() {
  measure_metronome();
  measure_shared_queue();
  measure_hermes();
}

void schedulers_by_load() {
  struct Design {
    const char* name;
    std::size_t cores;
    SchedulingConfig scheduling;
  };
  const auto [first, second] = two_cpus();
  print_heading("2 us a packet");
  for (const auto& [name, cores, scheduling] :
       {Design{.name = "busy, 1 core", .cores = 1},
        Design{.name = "metronome, 1 core", .cores = 1, .scheduling = kMetronomeOnVm},
        Design{.name = "busy, 2 cores", .cores = 2},
        Design{.name = "shared, 2 cores", .cores = 2, .scheduling = {.mode = kShared}},
        Design{.name = "stealing, 2 cores", .cores = 2, .scheduling = {.mode = kStealing}},
        Design{.name = "dispatcher, 1+1", .cores = 2, .scheduling = {.mode = kDispatcher}},
        Design{.name = "hermes, 1+1", .cores = 2, .scheduling = kHermesOnVm}}) {
    for (const double rate : {1e3, 2e4, 1e5, 3e5, 6e5}) {
      print_run(fmt::format("{}, {} kpps", name, rate / 1e3),
                {.cores = cores,
                 .scheduling = scheduling,
                 .work = constant_work(2 * kMicrosecond),
                 .load = steady(rate, kRunTime / 2)},
                {.source = Source::kClock, .cpus = {second, cores == 1 ? second : first}});
    }
  }
}

}  // namespace flowshift::benchmarks
