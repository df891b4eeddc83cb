// Tries the rules about HTTP, TLS and DNS on the messages of one direction. Each buffer is scanned
// once, when it comes. A rule whose fast pattern is found waits until all its buffers have come.
#pragma once

#include "modules/ids/matching.h"

namespace flowshift::ids {

class MessageInspection final : public MessageSink {
 public:
  MessageInspection(Matching& matching, const Facts& facts, App app);

  const Reading& reading() const { return reading_; }

  void inspect(const Message& message) override;
  void note(SkipReason what, std::size_t count) override;

 private:
  void find_candidates(const Message& message);
  bool confirm(const Rule& rule, const Message& message);

  Matching& matching_;
  Workspace& workspace_;
  const Facts& facts_;
  Half& half_;
  const MessageRules& group_;
  Reading reading_;
};

}  // namespace flowshift::ids
