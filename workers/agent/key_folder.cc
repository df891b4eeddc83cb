#include "workers/agent/key_folder.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <stdexcept>

#include "workers/base/helper_call.h"

namespace flowshift {
namespace {

constexpr off_t kLargestKeyFile = 16 << 20;

}  // namespace

KeyFolder::KeyFolder(std::string path, Keys::Use use, int helper)
    : path_(std::move(path)), use_(use), helper_(helper) {
  keys_ = std::make_shared<Keys>(read_files(), use_, path_);
}

std::shared_ptr<const Keys> KeyFolder::keys() const {
  const std::scoped_lock lock(mutex_);
  return keys_;
}

bool KeyFolder::reload() {
  KeyFiles files = read_files();
  if (files == keys()->files()) return false;
  auto next = std::make_shared<Keys>(std::move(files), use_, path_);
  if (!next->is_in_date() && next->files().certificate != keys()->files().certificate) {
    throw std::invalid_argument(
        fmt::format("{}/{} has expired, or is not valid yet", path_, KeyFiles::kCertificate));
  }
  const std::scoped_lock lock(mutex_);
  keys_ = std::move(next);
  return true;
}

KeyFiles KeyFolder::read_files() const {
  return {.authority = read(KeyFiles::kAuthority).value_or(""),
          .certificate = read(KeyFiles::kCertificate).value_or(""),
          .key = read(KeyFiles::kKey).value_or(""),
          .revoked = read(KeyFiles::kRevoked)};
}

std::optional<std::string> KeyFolder::read(const std::string& name) const {
  const std::string path = path_ + '/' + name;
  try {
    // NOLINTNEXTLINE(bugprone-signed-bitwise): the flags are the kernel's.
    FileDescriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    int error = file.get() < 0 ? errno : 0;
    if (error == EACCES && helper_ >= 0) {
      HelperAnswer answer = call_helper(helper_, path, -1);
      error = answer.error;
      file = std::move(answer.descriptor);
    }
    if (error == ENOENT) return std::nullopt;
    if (error != 0) throw std::system_error(error, std::generic_category());

    struct stat facts{};
    checked(fstat(file.get(), &facts), "stat");
    std::string text(std::min(facts.st_size, kLargestKeyFile), '\0');
    text.resize(checked(pread(file.get(), text.data(), text.size(), 0), "read"));
    return text;
  } catch (const std::system_error& error) {
    throw std::invalid_argument(fmt::format("cannot read {}: {}", path, error.code().message()));
  }
}

}  // namespace flowshift
