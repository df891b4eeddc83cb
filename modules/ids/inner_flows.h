// The flows inside one tunnel, as a hash table in the pool. It is part of the tunnel's own state,
// so it moves between cores with that.
#pragma once

#include "modules/ids/matching.h"

namespace flowshift::ids {

class InnerFlows {
 public:
  struct Found {
    Session* session;  // Null if there is no room.
    Direction direction;
  };

  // `visit` is of the flows inside.
  explicit InnerFlows(const Visit& visit)
      : tunnel_(*visit.tunnel_session), visit_(visit), buffers_(visit.workspace.buffers) {}

  // Opens the flow if it is new, and ends a few that have been idle for too long.
  Found find(const AlertEnds& ends, std::uint32_t network_id);
  void close_all();

 private:
  Session& session_in(const Buffer& block) const { return buffers_.items<Session>(block).front(); }
  std::span<Buffer> buckets() const { return buffers_.items<Buffer>(tunnel_.inner_flows); }
  Buffer& bucket_of(const Tuple6& ends, std::uint32_t network_id) const;
  bool has_expired(const Session& session) const;
  void grow();
  void sweep(Buffer& bucket);
  void close_first(Buffer& link);

  Session& tunnel_;
  const Visit& visit_;
  Buffers& buffers_;
};

}  // namespace flowshift::ids
