#include "workers/agent/keys.h"

#include <fmt/core.h>
#include <grpc/grpc_security_constants.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <stdexcept>

#include "workers/agent/roles.h"

namespace flowshift {
namespace {

// All the objects of one kind in the text, up to any that is damaged.
template <typename Object>
std::vector<std::shared_ptr<Object>> parse_pem(std::string_view text,
                                               Object* (*read)(BIO*, Object**, pem_password_cb*,
                                                               void*),
                                               void (*free)(Object*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  std::vector<std::shared_ptr<Object>> objects;
  while (Object* object = read(input.get(), nullptr, no_password, nullptr))
    objects.emplace_back(object, free);
  ERR_clear_error();
  return objects;
}

auto certificates_in(std::string_view text) {
  return parse_pem(text, PEM_read_bio_X509, X509_free);
}

bool has_callers_role(const X509& certificate) {
  const std::unique_ptr<GENERAL_NAMES, void (*)(GENERAL_NAMES*)> names(
      static_cast<GENERAL_NAMES*>(
          X509_get_ext_d2i(&certificate, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const GENERAL_NAME& name = *sk_GENERAL_NAME_value(names.get(), i);
    if (name.type != GEN_URI) continue;
    const ASN1_IA5STRING& uri = *name.d.uniformResourceIdentifier;
    if (is_callers_role(
            {reinterpret_cast<const char*>(uri.data), static_cast<std::size_t>(uri.length)}))
      return true;
  }
  return false;
}

// gRPC would start a server all the same, and that would answer nobody.
bool is_strong_enough(const std::vector<std::shared_ptr<X509>>& chain) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> trial(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  const bool is_taken = std::ranges::all_of(chain, [&](const auto& each) {
    return SSL_CTX_use_certificate(trial.get(), each.get()) == 1;
  });
  ERR_clear_error();
  return is_taken;
}

}  // namespace

Keys::Keys(KeyFiles files, Use use, const std::string& folder) : files_(std::move(files)) {
  const auto require = [&](bool holds, const char* file, const char* fault) {
    if (!holds) throw std::invalid_argument(fmt::format("{}/{}{}", folder, file, fault));
  };
  constexpr const char* kUnreadable = ": cannot read a certificate or key from it";
  const auto chain = certificates_in(files_.certificate);
  const auto keys = parse_pem(files_.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  require(!certificates_in(files_.authority).empty(), KeyFiles::kAuthority, kUnreadable);
  require(!chain.empty(), KeyFiles::kCertificate, kUnreadable);
  require(!keys.empty(), KeyFiles::kKey, kUnreadable);
  require(X509_check_private_key(chain.front().get(), keys.front().get()) == 1, KeyFiles::kKey,
          " is not the key of certificate.pem");
  require(is_strong_enough(chain), KeyFiles::kCertificate,
          " has a key or a signature that is too weak");
  is_in_date_ = X509_cmp_current_time(X509_get0_notBefore(chain.front().get())) < 0 &&
                X509_cmp_current_time(X509_get0_notAfter(chain.front().get())) > 0;
  // Whoever took over this worker's machine could use it against the other workers.
  require(use == Use::kCalling || !has_callers_role(*chain.front()), KeyFiles::kCertificate,
          " is a caller's certificate; make the worker's with `flowshift certificates FOLDER HOST "
          "--role serve`");
  if (!files_.revoked) return;
  lists_ = parse_pem(*files_.revoked, PEM_read_bio_X509_CRL, X509_CRL_free);
  require(!lists_.empty(), KeyFiles::kRevoked, ": cannot read a revocation list from it");
}

std::shared_ptr<grpc::ServerCredentials> Keys::for_server() const {
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = files_.authority;
  tls.pem_key_cert_pairs.push_back({.private_key = files_.key, .cert_chain = files_.certificate});
  return grpc::SslServerCredentials(tls);
}

std::shared_ptr<grpc::ChannelCredentials> Keys::for_caller() const {
  return grpc::SslCredentials({.pem_root_certs = files_.authority,
                               .pem_private_key = files_.key,
                               .pem_cert_chain = files_.certificate});
}

// A list is as trusted as ca.pem beside it, so its signature and its dates do not matter.
bool Keys::revokes(const grpc::AuthContext& connection) const {
  if (lists_.empty()) return false;
  const auto texts = connection.FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  if (texts.empty()) return true;
  const auto certificates = certificates_in({texts.front().data(), texts.front().size()});
  return certificates.empty() || std::ranges::any_of(lists_, [&](const auto& list) {
           return X509_CRL_get0_by_cert(list.get(), nullptr, certificates.front().get()) == 1;
         });
}

}  // namespace flowshift
