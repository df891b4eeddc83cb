#include "workers/agent/local_users.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <optional>

#include "workers/base/file_descriptor.h"

namespace flowshift {
namespace {

// The kernel shows a socket that has been closed as root's, and what it sent can still be read.
TEST(LocalUsers, ACallerThatHasClosedItsSocketIsNotAdmitted) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const FileDescriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(bind(listener.get(), generic, size), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  ASSERT_EQ(getsockname(listener.get(), generic, &size), 0);
  std::optional<FileDescriptor> caller(socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(connect(caller->get(), generic, size), 0);
  const FileDescriptor connection(accept(listener.get(), nullptr, nullptr));
  EXPECT_TRUE(is_from_admitted_user(connection.get()));

  caller.reset();
  pollfd closing{.fd = connection.get(), .events = POLLRDHUP};
  ASSERT_EQ(poll(&closing, 1, -1), 1);
  EXPECT_FALSE(is_from_admitted_user(connection.get()));
  EXPECT_FALSE(is_from_another_machine(connection.get()));
}

}  // namespace
}  // namespace flowshift
