#include "workers/agent/upgrade/channel.h"

#include <sys/socket.h>

#include <cstring>
#include <stdexcept>
#include <vector>

namespace flowshift {
namespace {

constexpr std::uint32_t kLargestStep = 64U << 20U;

std::size_t transferred(ssize_t result) {
  if (result > 0) return result;
  if (result == 0 || errno == EPIPE || errno == ECONNRESET)
    throw std::runtime_error("the other worker has hung up");
  if (errno == EAGAIN) throw std::runtime_error("the other worker does not answer");
  throw std::system_error(errno, std::generic_category(), "cannot reach the other worker");
}

}  // namespace

UpgradeChannel::UpgradeChannel(FileDescriptor socket) : socket_(std::move(socket)) {
  checked(fcntl(socket_.get(), F_SETFL, 0), "cannot make a socket block");
}

void UpgradeChannel::set_timeout(std::chrono::milliseconds timeout) const {
  const timeval limit{.tv_sec = timeout.count() / 1000, .tv_usec = timeout.count() % 1000 * 1000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket_.get(), SOL_SOCKET, option, &limit, sizeof(limit));
}

void UpgradeChannel::send(const google::protobuf::MessageLite& message,
                          std::span<const int> descriptors) const {
  const auto size = static_cast<std::uint32_t>(message.ByteSizeLong());
  std::string bytes(reinterpret_cast<const char*>(&size), sizeof(size));
  message.AppendToString(&bytes);

  std::vector<std::byte> control;
  if (!descriptors.empty()) {
    const cmsghdr rights{.cmsg_len = CMSG_LEN(descriptors.size_bytes()),
                         .cmsg_level = SOL_SOCKET,
                         .cmsg_type = SCM_RIGHTS};
    control.resize(CMSG_SPACE(descriptors.size_bytes()));
    std::memcpy(control.data(), &rights, sizeof(rights));
    std::memcpy(&control[CMSG_LEN(0)], descriptors.data(), descriptors.size_bytes());
  }
  for (std::size_t sent = 0; sent < bytes.size(); control.clear()) {
    iovec rest{.iov_base = &bytes[sent], .iov_len = bytes.size() - sent};
    const msghdr header{.msg_iov = &rest,
                        .msg_iovlen = 1,
                        .msg_control = control.data(),
                        .msg_controllen = control.size()};
    sent += transferred(TEMP_FAILURE_RETRY(sendmsg(socket_.get(), &header, MSG_NOSIGNAL)));
  }
}

v1::UpgradeStep UpgradeChannel::receive() const {
  std::uint32_t size = 0;
  std::memcpy(&size, read(sizeof(size)).data(), sizeof(size));
  v1::UpgradeStep step;
  if (size > kLargestStep || !step.ParseFromString(read(size)))
    throw std::runtime_error("the other worker has sent a damaged message");
  return step;
}

std::string UpgradeChannel::read(std::size_t size) const {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < size;)
    done += transferred(TEMP_FAILURE_RETRY(recv(socket_.get(), &bytes[done], size - done, 0)));
  return bytes;
}

}  // namespace flowshift
