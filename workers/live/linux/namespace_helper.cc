#include "workers/live/linux/namespace_helper.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "workers/base/helper_call.h"
#include "workers/base/json.h"

namespace flowshift {
namespace {

nlohmann::json json_of(const InterfaceConfig& interface) {
  nlohmann::json routes = nlohmann::json::array();
  for (const auto& [to, via] : interface.routes) routes.push_back({{"to", to}, {"via", via}});
  return {{"vlan", interface.vlan}, {"addresses", interface.addresses}, {"routes", routes}};
}

}  // namespace

NamespaceHelper::Tap NamespaceHelper::open_tap(std::size_t number, const Port& port) {
  const std::vector<int>& inherited = port.config().inherited_host_tap;
  auto [index, descriptor] =
      ask(fmt::format("tap {} {} {:02x}", number, port.mtu(), fmt::join(port.mac(), "")),
          inherited.empty() ? -1 : inherited.front());
  return {.descriptor = std::move(descriptor),
          .index = std::stoi(index),
          .offered_name = port.config().offered_host_tap_name()};
}

FileDescriptor NamespaceHelper::open_socket(int family, int type) {
  return ask(fmt::format("socket {} {}", family, type)).second;
}

void NamespaceHelper::configure(std::span<const PortTraits> ports) {
  nlohmann::json all = nlohmann::json::array();
  for (const PortTraits& port : ports) {
    nlohmann::json& interfaces = all.emplace_back(nlohmann::json::array());
    for (const InterfaceConfig& each : port.interfaces) interfaces.push_back(json_of(each));
  }
  ask_with("configure", json_text(all));
}

void NamespaceHelper::announce(const std::vector<std::string>& prefixes) {
  ask_with("announce", json_text(nlohmann::json(prefixes)));
}

// The text may be too long for a datagram.
void NamespaceHelper::ask_with(const std::string& request, const std::string& text) {
  const FileDescriptor file(
      checked(memfd_create("routes", MFD_CLOEXEC), "cannot make a temporary file for the routes"));
  ensure(pwrite(file.get(), text.data(), text.size(), 0) == std::ssize(text),
         "cannot write the routes to a temporary file");
  ask(request, file.get());
}

void NamespaceHelper::resolve(int device, const Neighbour& neighbour) {
  ask(fmt::format("resolve {} {}", device, neighbour.text()));
}

std::pair<std::string, FileDescriptor> NamespaceHelper::ask(const std::string& request,
                                                            int attached) {
  const std::scoped_lock lock(mutex_);
  HelperAnswer answer = call_helper(socket_, request, attached);
  if (answer.error != 0) throw std::invalid_argument(answer.text);
  return {std::move(answer.text), std::move(answer.descriptor)};
}

}  // namespace flowshift
