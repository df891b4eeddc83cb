#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "workers/agent/keys.h"

namespace flowshift {

// A folder for mutual TLS, whose files may be replaced while the worker runs.
class KeyFolder {
 public:
  // `helper` is ServerOptions::key_helper. Throws std::invalid_argument.
  KeyFolder(std::string path, Keys::Use use, int helper);

  const std::string& path() const { return path_; }
  // Any thread. The latest that were fit for use.
  std::shared_ptr<const Keys> keys() const;
  // One thread at a time. True if there are new ones. Throws std::invalid_argument if the files are
  // unfit, and then the keys stay.
  bool reload();

 private:
  KeyFiles read_files() const;
  // Nothing if there is no such file.
  std::optional<std::string> read(const std::string& name) const;

  std::string path_;
  Keys::Use use_;
  int helper_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Keys> keys_;
};

}  // namespace flowshift
