// Takes one direction's reassembled bytes, finds their protocol, and shows them to the stream rules
// and to that protocol's reader.
#pragma once

#include "modules/ids/matching.h"
#include "modules/ids/protocols/detection.h"

namespace flowshift::ids {

// A Reader for the Reassembler.
class StreamInspection {
 public:
  // `scanned` is the payload whose candidates are in the workspace, if there is one.
  StreamInspection(Matching& matching, const Facts& facts, Text scanned = {})
      : matching_(matching),
        session_(matching.session),
        half_(matching.session.half(facts.direction)),
        buffers_(matching.workspace.buffers),
        facts_(facts),
        scanned_(scanned) {}

  void read(Bytes bytes);
  void skip(std::uint32_t count);

  // At a FIN or a reset: rules see the part of a body that has gathered.
  void flush();
  // At the flow's end: they see an unfinished message as it is.
  void finish();

  // What the flow will be found to be, if this payload comes next.
  App predict_app(Text payload) const;

 private:
  void read_piece(Text piece, Sequence end);
  DetectionHints hints() const;
  Text extend_window(Text piece);
  Text find_message(Text& window, Text piece);
  void keep_window(Text window, std::size_t count);
  void clear_window();
  template <typename Step>
  ReaderPlace with_reader(Step step);
  void move_to(ReaderPlace place);
  bool trusts_encryption() const;

  Matching& matching_;
  Session& session_;
  Half& half_;
  Buffers& buffers_;
  Facts facts_;
  Text scanned_;
};

// Notes what a flow has turned out to be.
void set_app(Matching& matching, App app);

}  // namespace flowshift::ids
