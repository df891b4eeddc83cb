// What a folder for mutual TLS holds at one moment.
#pragma once

#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

struct X509_crl_st;

namespace flowshift {

// In PEM.
struct KeyFiles {
  static constexpr const char* kAuthority = "ca.pem";
  static constexpr const char* kCertificate = "certificate.pem";
  static constexpr const char* kKey = "key.pem";
  static constexpr const char* kRevoked = "crl.pem";

  bool operator==(const KeyFiles&) const = default;

  std::string authority;
  std::string certificate;
  std::string key;
  std::optional<std::string> revoked;
};

class Keys {
 public:
  enum class Use : std::uint8_t { kServing, kCalling };

  // `folder` is for messages. Throws std::invalid_argument.
  Keys(KeyFiles files, Use use, const std::string& folder);

  const KeyFiles& files() const { return files_; }
  // When the files were read.
  bool is_in_date() const { return is_in_date_; }
  std::shared_ptr<grpc::ServerCredentials> for_server() const;
  std::shared_ptr<grpc::ChannelCredentials> for_caller() const;
  // Whether the certificate of the connection's other end is on the list.
  bool revokes(const grpc::AuthContext& connection) const;

 private:
  KeyFiles files_;
  bool is_in_date_;
  std::vector<std::shared_ptr<X509_crl_st>> lists_;
};

}  // namespace flowshift
