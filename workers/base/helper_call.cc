#include "workers/base/helper_call.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace flowshift {

HelperAnswer call_helper(int socket, std::string request, int attached) {
  constexpr const char* kGone = "the worker's privileged helper process has ended";
  iovec bytes{.iov_base = request.data(), .iov_len = request.size()};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1, .msg_control = control.data()};
  if (attached >= 0) {
    const cmsghdr rights{
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(control.data(), &rights, sizeof(rights));
    std::memcpy(&control[CMSG_LEN(0)], &attached, sizeof(attached));
    message.msg_controllen = control.size();
  }
  checked(TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)), kGone);

  struct {
    int error;
    std::array<char, 1024> text;
  } answer{};
  bytes = {.iov_base = &answer, .iov_len = sizeof(answer) - 1};
  message.msg_controllen = control.size();
  if (checked(TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)), kGone) == 0)
    throw std::system_error(EPIPE, std::generic_category(), kGone);
  int descriptor = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(descriptor));
  }
  return {
      .error = answer.error, .text = answer.text.data(), .descriptor = FileDescriptor(descriptor)};
}

}  // namespace flowshift
