#include "workers/live/pipe/pipe_file.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <optional>

#include "tests/live/pipe_frames.h"

namespace flowshift::test {
namespace {

class PipeEnds : public PipeFolder {
 protected:
  static std::string refusal(const std::string& file, std::uint32_t slots = 64) try {
    const PipeFile end(file, slots);
    return "none";
  } catch (const std::runtime_error& error) {
    return error.what();
  }

  static void send(const PipeFile& end, const PipeFrames& frames) {
    PipeWriter writer(end.outgoing(), 0);
    send_frames(writer, frames);
  }

  static PipeFrames receive(const PipeFile& end) {
    PipeReader reader(end.incoming());
    return read_frames(reader);
  }

  std::string contents(std::size_t offset, std::size_t most) const {
    std::string text(most, 0);
    std::ifstream file(path());
    file.seekg(static_cast<std::streamoff>(offset));
    text.resize(file.read(text.data(), static_cast<std::streamsize>(most)).gcount());
    return text;
  }
};

TEST_F(PipeEnds, JoinTwoAndRefuseAThird) {
  const PipeFile first(path(), 4096);
  send(first, {{1}});
  const PipeFile second(path(), 64);
  EXPECT_EQ(refusal(path()), "both ends of the pipe are taken");
  send(second, {{2}});
  EXPECT_EQ(receive(first), PipeFrames{{2}});
  EXPECT_EQ(receive(second), PipeFrames{{1}});

  struct stat status{};
  ASSERT_EQ(stat(path().c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777U, 0600);
  EXPECT_EQ(status.st_nlink, 1);
  EXPECT_LT(status.st_blocks * 512, status.st_size / 16) << "untouched pipes take room";
}

TEST_F(PipeEnds, KeepToTheDocumentedFormat) {
  using std::string_literals::operator""s;
  const PipeFile first(path(), 64);
  const PipeFile second(path(), 64);
  PipeWriter writer(second.outgoing(), 2);
  send_frames(writer, {{'a'}, {'b', 'c'}});
  PipeReader reader(first.incoming());
  read_frames(reader, 1);
  EXPECT_EQ(contents(0, 16), "FSHFPIPE\1\0\0\0\x40\0\0\0"s);
  EXPECT_EQ(contents(8320, 8), "\4\0\0\0\0\0\0\0"s);
  EXPECT_EQ(contents(8320 + 64 + 2 * 128, 8), "\x10\0\0\0\2\0\0\0"s);
  EXPECT_EQ(contents(8320 + 128 + 2 * 128, 8), "\x08\0\0\0\1\0\0\0"s);
  EXPECT_EQ(contents(65'536 + (64 + 2) * 64 * 512, 14), "\1\0\0\0a\0\0\0\2\0\0\0bc"s);
}

TEST_F(PipeEnds, OneWhoseProcessDiedCanBeTakenAgain) {
  const PipeFile survivor(path(), 64);
  send(survivor, {{1}});
  const pid_t child = fork();
  if (child == 0) {
    const PipeFile doomed(path(), 64);
    send(doomed, {{2}});
    raise(SIGKILL);
  }
  ASSERT_EQ(waitpid(child, nullptr, 0), child);
  const PipeFile successor(path(), 64);
  send(successor, {{3}});
  EXPECT_EQ(receive(successor), PipeFrames{{1}});
  EXPECT_EQ(receive(survivor), (PipeFrames{{2}, {3}}));
}

TEST_F(PipeEnds, BeginAfreshOnlyOnceBothAreFree) {
  std::optional<PipeFile> first(std::in_place, path(), 64);
  std::optional<PipeFile> second(std::in_place, path(), 64);
  send(*second, {{1}});
  EXPECT_EQ(receive(first.emplace(path(), 128)), PipeFrames{{1}});

  send(*second, {{2}});
  second.reset();
  EXPECT_EQ(receive(first.emplace(path(), 128)), PipeFrames{});
  EXPECT_EQ(first->outgoing().slots, 128);
}

TEST_F(PipeEnds, LeaveOtherFilesAlone) {
  for (const std::string text : {"", "FSHFPIPE", "Somebody's notes, of some length"}) {
    std::ofstream(path()) << text;
    EXPECT_EQ(refusal(path()), "the file is not a pipe file; remove it, or choose another path");
    EXPECT_EQ(contents(0, 100), text);
  }
  const std::string later("FSHFPIPE\2\0\0\0\x40\0\0\0", 16);
  std::ofstream(path()) << later;
  EXPECT_EQ(refusal(path()), "the pipe file has format 2, and this release reads format 1");
  EXPECT_EQ(contents(0, 100), later);
}

TEST_F(PipeEnds, RefuseOddPathsAndSizes) {
  std::filesystem::create_symlink(path(), path("link"));
  EXPECT_EQ(refusal(path("link")), "the path is a symbolic link; give the path of the file itself");
  EXPECT_FALSE(std::filesystem::exists(path()));
  EXPECT_EQ(refusal(path(".")), "the path is not a regular file");
  EXPECT_EQ(refusal(path("absent/pipe")), "cannot make the pipe file: No such file or directory");
  EXPECT_EQ(refusal(path(), 100), "a pipe's queue_size must be a power of two from 64 to 32768");
}

TEST_F(PipeEnds, RefuseAnotherUsersFile) {
  ASSERT_EQ(refusal(path()), "none");
  if (chown(path().c_str(), geteuid() + 1, -1) != 0) GTEST_SKIP() << "needs root";
  EXPECT_EQ(refusal(path()), "the file belongs to another user");
}

TEST_F(PipeEnds, RefuseAFileThatIsInUseAndDamaged) {
  const std::string damaged = "the pipe file is damaged; stop the process at its other end";
  const PipeFile first(path(), 64);
  std::filesystem::resize_file(path(), 65'536);
  EXPECT_EQ(refusal(path()), damaged);
  std::fstream(path()).seekp(12).put(0);  // No slots, which would fit that size.
  EXPECT_EQ(refusal(path()), damaged);
}

}  // namespace
}  // namespace flowshift::test
