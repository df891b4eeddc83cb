// In outline:
//
//   parse the frame, and sum its tuple up for RSS
//   if it is plain and has an entry:
//     if the entry has an action and no core need see the frame: rewrite, count and send it
//     else take the entry's tag
//   choose a queue, put the Shim in front, and pass the frame up

#include "smartnic/xdp_program.h"

#include <algorithm>

#include "smartnic/xdp_formats.h"
#include "workers/bpf/assembler.h"
#include "workers/bpf/rss_program.h"

namespace flowshift::xdp {
namespace {

using Label = Assembler::Label;
using Register = Assembler::Register;

constexpr Register kResult{0};
constexpr Register kA{1};  // These three are also a helper's arguments.
constexpr Register kB{2};
constexpr Register kC{3};
constexpr Register kContext{6};
constexpr Register kFrame{7};
constexpr Register kFrameEnd{8};
constexpr Register kSum{9};  // The XOR of the tuple's words, and later the queue.
constexpr Register kStack{10};

// On the stack, below the word that choose_queue() uses.
constexpr int kTag = -8;
constexpr int kKey = kTag - int{sizeof(NicKey)};
constexpr int kEntry = kKey - int{sizeof(Entry)};
constexpr int in_entry(std::size_t offset) { return kEntry + static_cast<int>(offset); }

// In the frame.
constexpr int kIp = sizeof(EthernetHeader);
constexpr int kTransport = kIp + int{sizeof(Ipv4Header)};
constexpr int in_ip(std::size_t offset) { return kIp + static_cast<int>(offset); }
constexpr int in_transport(std::size_t offset) { return kTransport + static_cast<int>(offset); }
constexpr int kProtocol = in_ip(offsetof(Ipv4Header, protocol));
constexpr int kAddresses = in_ip(offsetof(Ipv4Header, source));

constexpr std::int32_t as_loaded(std::uint16_t field) { return Be16{field}.raw(); }

class Writer {
 public:
  explicit Writer(const Setting& setting) : setting_(setting) {}

  std::vector<bpf_insn> write() {
    code_.move(kContext, kA);
    find_frame();
    code_.move(kSum, 0);
    code_.store(BPF_W, kStack, kTag, kSum);
    parse();
    look_up();
    leave_to_the_cores_if_need_be();
    rewrite();
    count_and_send();
    sum_up_others();
    pass_up();
    return code_.finish();
  }

 private:
  void find_frame() {
    code_.load(BPF_W, kFrame, kContext, offsetof(xdp_md, data));
    code_.load(BPF_W, kFrameEnd, kContext, offsetof(xdp_md, data_end));
  }

  void require_bytes(std::size_t count, Label& otherwise, Register from = kFrame) {
    code_.move(kA, from);
    code_.compute(BPF_ADD, kA, static_cast<std::int32_t>(count));
    code_.jump_if(kA, BPF_JGT, kFrameEnd, otherwise);
  }

  // Leaves the field in kB.
  void pass_up_if(unsigned size, int offset, unsigned condition, std::int32_t value) {
    code_.load(size, kB, kFrame, offset);
    code_.jump_if(kB, condition, value, pass_up_);
  }

  void add_to_sum(int offset, int bytes, Register from = kFrame) {
    for (int word = 0; word < bytes; word += 4) {
      code_.load(BPF_W, kA, from, offset + word);
      code_.compute(BPF_XOR, kSum, kA);
    }
  }

  void require_ports(int protocol_offset) {
    Label has_ports;
    code_.load(BPF_B, kB, kFrame, protocol_offset);
    code_.jump_if(kB, BPF_JEQ, protocol::kTcp, has_ports);
    code_.jump_if(kB, BPF_JNE, protocol::kUdp, pass_up_);
    code_.bind(has_ports);
  }

  void load_total_length(Register target) {
    code_.load(BPF_H, target, kFrame, in_ip(offsetof(Ipv4Header, total_length)));
    code_.from_big_endian(target, 16);
  }

  template <typename Emit>
  void by_protocol(Emit emit) {
    Label is_udp;
    Label done;
    code_.load(BPF_B, kB, kFrame, kProtocol);
    code_.jump_if(kB, BPF_JEQ, protocol::kUdp, is_udp);
    emit(true);
    code_.jump(done);
    code_.bind(is_udp);
    emit(false);
    code_.bind(done);
  }

  // Only what parse_plain() takes gets past it.
  void parse() {
    require_bytes(kTransport, pass_up_);
    code_.load(BPF_H, kB, kFrame, offsetof(EthernetHeader, type));
    code_.jump_if(kB, BPF_JEQ, as_loaded(ether_type::kIpv6), is_ipv6_);
    code_.jump_if(kB, BPF_JNE, as_loaded(ether_type::kIpv4), pass_up_);
    add_to_sum(kAddresses, 8);
    pass_up_if(BPF_H, in_ip(offsetof(Ipv4Header, fragment)), BPF_JSET,
               as_loaded(Ipv4Header::kMoreFragments | Ipv4Header::kOffsetMask));
    require_ports(kProtocol);
    code_.load(BPF_B, kB, kFrame, kIp);
    code_.jump_if(kB, BPF_JNE, 0x45, has_options_);
    require_bytes(kTransport + sizeof(Ports), pass_up_);
    add_to_sum(kTransport, sizeof(Ports));
    by_protocol([&](bool is_tcp) {
      const std::size_t shortest =
          sizeof(Ipv4Header) + (is_tcp ? sizeof(TcpHeader) : sizeof(UdpHeader));
      require_bytes(kIp + shortest, pass_up_);
      load_total_length(kB);
      code_.jump_if(kB, BPF_JLT, static_cast<std::int32_t>(shortest), pass_up_);
    });
  }

  // As rss_hash().
  void sum_up_others() {
    code_.bind(has_options_);
    code_.compute(BPF_AND, kB, 0xf);
    code_.compute(BPF_LSH, kB, 2);
    code_.move(kC, kFrame);
    code_.compute(BPF_ADD, kC, kB);
    require_bytes(kIp + sizeof(Ports), pass_up_, kC);
    add_to_sum(kIp, sizeof(Ports), kC);
    code_.jump(pass_up_);

    code_.bind(is_ipv6_);
    constexpr int kPorts = kIp + int{sizeof(Ipv6Header)};
    require_bytes(kPorts, pass_up_);
    add_to_sum(in_ip(offsetof(Ipv6Header, source)), 2 * sizeof(Ipv6Address));
    require_ports(in_ip(offsetof(Ipv6Header, next_header)));
    require_bytes(kPorts + sizeof(Ports), pass_up_);
    add_to_sum(kPorts, sizeof(Ports));
  }

  void copy(Register to, int to_offset, Register from, int from_offset, int bytes) {
    for (int word = 0; word < bytes; word += 4) {
      code_.load(BPF_W, kA, from, from_offset + word);
      code_.store(BPF_W, to, to_offset + word, kA);
    }
  }

  // Leaves the value's address in kResult.
  void look_up_in(int map, int key) {
    code_.load_map(kA, map);
    code_.move(kB, kStack);
    code_.compute(BPF_ADD, kB, key);
    code_.call(BPF_FUNC_map_lookup_elem);
    code_.jump_if(kResult, BPF_JEQ, 0, pass_up_);
  }

  void look_up() {
    copy(kStack, kKey, kFrame, kAddresses, sizeof(Tuple4));
    code_.load(BPF_B, kA, kFrame, kProtocol);
    code_.store(BPF_W, kStack, kKey + int{offsetof(NicKey, protocol)}, kA);
    look_up_in(setting_.entries, kKey);
    copy(kStack, kEntry, kResult, 0, sizeof(Entry));
    check_seal();
    copy(kStack, kTag, kStack, in_entry(offsetof(Entry, tag)), 4);
  }

  // As seal_of().
  void check_seal() {
    code_.move(kB, 0);
    for (const auto& [start, bytes] :
         {std::pair(kKey, int{sizeof(NicKey)}), std::pair(kEntry, int{offsetof(Entry, seal)})}) {
      for (int word = 0; word < bytes; word += 4) {
        code_.load(BPF_W, kA, kStack, start + word);
        code_.compute(BPF_LSH, kB, kSealShift);
        code_.compute(BPF_XOR, kB, kA);
      }
    }
    code_.move(kA, kB);
    code_.compute(BPF_RSH, kA, 32);
    code_.compute(BPF_XOR, kB, kA);
    code_.load(BPF_W, kA, kStack, in_entry(offsetof(Entry, seal)));
    code_.compute(BPF_XOR, kB, kA);
    code_.compute(BPF_LSH, kB, 32);
    code_.jump_if(kB, BPF_JNE, 0, pass_up_);
  }

  void load_frame_length(Register target) {
    code_.move(target, kFrameEnd);
    code_.compute(BPF_SUB, target, kFrame);
  }

  // Leaves the counter's address in kResult.
  void leave_to_the_cores_if_need_be() {
    constexpr int kCounter = in_entry(offsetof(Entry, counter));
    code_.load(BPF_W, kA, kStack, kCounter);
    code_.jump_if(kA, BPF_JEQ, Entry::kTagOnly, pass_up_);
    load_frame_length(kC);
    code_.jump_if(kC, BPF_JGT, static_cast<std::int32_t>(kIp + setting_.mtu), pass_up_);
    if (setting_.is_routed) screen_as_a_router();
    look_up_in(setting_.counters, kCounter);
  }

  // Of Router::admit(), what can differ between the packets of one flow.
  void screen_as_a_router() {
    load_total_length(kB);
    code_.compute(BPF_ADD, kB, kIp);
    code_.jump_if(kB, BPF_JGT, kC, pass_up_);
    code_.load(BPF_W, kA, kStack, in_entry(offsetof(Entry, entry)));
    code_.jump_if(kA, BPF_JNE, setting_.interface, pass_up_);
    const auto mac = std::bit_cast<std::array<std::uint16_t, 3>>(setting_.mac);
    for (int i = 0; i < 3; ++i) pass_up_if(BPF_H, 2 * i, BPF_JNE, mac[i]);
    pass_up_if(BPF_B, offsetof(EthernetHeader, source), BPF_JSET, 1);
    pass_up_if(BPF_B, in_ip(offsetof(Ipv4Header, time_to_live)), BPF_JLE, 1);
  }

  // As Checksum::applied_to(), on the field in kB.
  void apply_change(std::size_t change) {
    code_.compute(BPF_XOR, kB, 0xffff);
    code_.load(BPF_H, kA, kStack, in_entry(change));
    code_.compute(BPF_ADD, kB, kA);
    code_.move(kA, kB);
    code_.compute(BPF_RSH, kA, 16);
    code_.compute(BPF_ADD, kB, kA);
    code_.compute(BPF_AND, kB, 0xffff);
    code_.compute(BPF_XOR, kB, 0xffff);
  }

  void update_checksum(int field, std::size_t change) {
    code_.load(BPF_H, kB, kFrame, field);
    apply_change(change);
    code_.store(BPF_H, kFrame, field, kB);
  }

  // To UDP, zero means that there is no checksum.
  void update_udp_checksum() {
    constexpr int kField = in_transport(offsetof(UdpHeader, checksum));
    Label is_not_zero;
    Label done;
    require_bytes(kTransport + sizeof(UdpHeader), pass_up_);
    code_.load(BPF_H, kB, kFrame, kField);
    code_.jump_if(kB, BPF_JEQ, 0, done);
    apply_change(offsetof(Entry, transport_change));
    code_.jump_if(kB, BPF_JNE, 0, is_not_zero);
    code_.move(kB, 0xffff);
    code_.bind(is_not_zero);
    code_.store(BPF_H, kFrame, kField, kB);
    code_.bind(done);
  }

  void update_tcp_checksum_if_plain_ack() {
    constexpr unsigned kControl =
        unsigned{TcpHeader::kSyn} | TcpHeader::kAck | TcpHeader::kFin | TcpHeader::kRst;
    require_bytes(kTransport + sizeof(TcpHeader), pass_up_);
    code_.load(BPF_B, kB, kFrame, in_transport(offsetof(TcpHeader, flags)));
    code_.compute(BPF_AND, kB, kControl);
    code_.jump_if(kB, BPF_JNE, TcpHeader::kAck, pass_up_);
    update_checksum(in_transport(offsetof(TcpHeader, checksum)), offsetof(Entry, transport_change));
  }

  // Nothing is passed up after the first write.
  void rewrite() {
    by_protocol(
        [&](bool is_tcp) { is_tcp ? update_tcp_checksum_if_plain_ack() : update_udp_checksum(); });
    update_checksum(in_ip(offsetof(Ipv4Header, checksum)), offsetof(Entry, ip_change));
    copy(kFrame, kAddresses, kStack, in_entry(offsetof(Entry, rewritten)), sizeof(Tuple4));
    if (!setting_.is_routed) return;
    constexpr int kTimeToLive = in_ip(offsetof(Ipv4Header, time_to_live));
    code_.load(BPF_B, kA, kFrame, kTimeToLive);
    code_.compute(BPF_SUB, kA, 1);
    code_.store(BPF_B, kFrame, kTimeToLive, kA);
    copy(kFrame, 0, kStack, in_entry(offsetof(Entry, ethernet)), sizeof(Entry::ethernet));
  }

  // An NFP cannot redirect, so the worker gives it only flows that leave where they came in.
  void count_and_send() {
    code_.move(kA, 1);
    code_.add_atomically(kResult, offsetof(NicCount, packets), kA);
    load_frame_length(kA);
    code_.add_atomically(kResult, offsetof(NicCount, bytes), kA);
    if (setting_.is_offloaded) {
      code_.move(kResult, XDP_TX);
    } else {
      setting_.is_routed ? code_.load(BPF_W, kA, kStack, in_entry(offsetof(Entry, exit)))
                         : code_.move(kA, setting_.partner);
      code_.move(kB, 0);
      code_.call(BPF_FUNC_redirect);
    }
    code_.exit();
  }

  void steer() {
    code_.from_big_endian(kSum, 32);
    choose_queue(code_, kSum, setting_.queues, setting_.buckets);
    code_.move(kSum, kResult);
    if (setting_.is_offloaded) code_.store(BPF_W, kContext, offsetof(xdp_md, rx_queue_index), kSum);
    code_.from_big_endian(kSum, 16);
  }

  void pass_up() {
    Label has_no_room;
    code_.bind(pass_up_);
    setting_.buckets != 0 ? steer() : code_.move(kSum, 0);
    code_.move(kA, kContext);
    code_.move(kB, -int{sizeof(Shim)});
    code_.call(BPF_FUNC_xdp_adjust_head);
    code_.jump_if(kResult, BPF_JNE, 0, has_no_room);
    find_frame();
    require_bytes(sizeof(Shim), has_no_room);
    copy(kFrame, offsetof(Shim, tag), kStack, kTag, 4);
    code_.move(kA, 0);
    code_.store(BPF_W, kFrame, offsetof(Shim, unused), kA);
    code_.store(BPF_W, kFrame, offsetof(Shim, unused) + 4, kA);
    code_.move(kA, Shim::kEtherType.raw());
    code_.store(BPF_H, kFrame, offsetof(Shim, type), kA);
    code_.store(BPF_H, kFrame, offsetof(Shim, queue), kSum);
    code_.move(kResult, XDP_PASS);
    code_.exit();
    code_.bind(has_no_room);  // Every driver leaves far more.
    code_.move(kResult, XDP_ABORTED);
    code_.exit();
  }

  Setting setting_;
  Assembler code_;
  Label has_options_;
  Label is_ipv6_;
  Label pass_up_;
};

}  // namespace

MapShapes map_shapes(std::size_t table, std::size_t buckets) {
  return {.entries = {.type = BPF_MAP_TYPE_HASH,
                      .entries = 2 * table,
                      .key_bytes = sizeof(NicKey),
                      .value_bytes = sizeof(Entry)},
          .counters = {.type = BPF_MAP_TYPE_ARRAY,
                       .entries = 2 * table,
                       .value_bytes = sizeof(NicCount)},
          .queues = {.type = BPF_MAP_TYPE_ARRAY, .entries = std::max<std::size_t>(buckets, 1)}};
}

std::vector<bpf_insn> program(const Setting& setting) { return Writer(setting).write(); }

std::vector<bpf_insn> fanout_program() {
  Assembler code;
  code.move(kContext, kA);
  code.load_packet(BPF_H, offsetof(Shim, queue) - sizeof(EthernetHeader));
  code.exit();
  return code.finish();
}

}  // namespace flowshift::xdp
