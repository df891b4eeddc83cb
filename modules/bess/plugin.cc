// Registers the module classes when bessd loads the plugin.

#include <gflags/gflags.h>
#include <glog/logging.h>
#include <rte_version.h>

#include <exception>
#include <stdexcept>
#include <string>

#include "modules/bess/agent_module.h"
#include "modules/bess/core_module.h"
#include "utils/format.h"
#include "version.h"
#include "workers/base/text.h"

namespace flowshift::in_bess {
namespace {

template <typename Class, typename Arg>
CommandResponse initialise(Module* module, const google::protobuf::Any& packed) {
  Arg arg;
  if (!packed.type_url().empty() && !packed.UnpackTo(&arg)) {
    return CommandFailure(EINVAL, "the argument must be a %s, not a %s", arg.GetTypeName().c_str(),
                          packed.type_url().substr(packed.type_url().rfind('/') + 1).c_str());
  }
  try {
    static_cast<Class*>(module)->init(arg);
    return CommandSuccess();
  } catch (const std::invalid_argument& error) {
    return CommandFailure(EINVAL, "%s", valid_utf8(error.what()).c_str());
  } catch (const std::exception& error) {
    return CommandFailure(EIO, "%s", valid_utf8(error.what()).c_str());
  }
}

template <typename Class, typename Arg>
void add_class(const char* name, const char* default_name, const char* help) {
  ModuleBuilder::RegisterModuleClass([] { return new Class(); }, name, default_name, help,
                                     Class::kNumIGates, Class::kNumOGates, Class::commands(),
                                     initialise<Class, Arg>);
}

// BESS has no stable binary interface. In any other build even making a module could crash.
[[gnu::constructor]] void add_classes() {
  const std::string dpdk = bess::utils::Format("DPDK %d.%02d", RTE_VER_YEAR, RTE_VER_MONTH);
  if (std::string(google::VersionString()) != VERSION ||
      std::string(rte_version()).find(dpdk) != 0) {
    LOG(ERROR) << "Flowshift's plugin was built for BESS " << VERSION << " with " << dpdk
               << ", but this is BESS " << google::VersionString() << " with " << rte_version();
    return;
  }
  add_class<AgentModule, bess::pb::FlowshiftArg>(
      "Flowshift", "flowshift", "serves the API through which a Flowshift controller runs chains");
  add_class<WorkingModule, bess::pb::FlowshiftWorkingArg>("FlowshiftWorking", "working",
                                                          "a Flowshift core, with input gates");
  add_class<OffloadingModule, bess::pb::FlowshiftOffloadingArg>(
      "FlowshiftOffloading", "offloading", "a Flowshift core that other cores pass packets to");
}

}  // namespace
}  // namespace flowshift::in_bess
