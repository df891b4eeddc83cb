#include "workers/bpf/rss_program.h"

#include "workers/bpf/assembler.h"
#include "workers/net/headers.h"
#include "workers/net/toeplitz.h"

namespace flowshift {
namespace {

using Label = Assembler::Label;
using Register = Assembler::Register;

constexpr Register kResult{0};
constexpr Register kFirstArgument{1};
constexpr Register kSecondArgument{2};
constexpr Register kContext{6};
constexpr Register kTuple{7};  // The XOR of its 32-bit words.
constexpr Register kPortsOffset{8};
constexpr Register kLength{9};
// Once the tuple has been read: its ports, or 0.
constexpr Register kPorts{8};
constexpr Register kStack{10};

// The IP header begins at `ip`, and ends with the addresses.
template <typename Header>
void add_addresses(Assembler& code, std::int32_t ip, Label& too_short) {
  code.jump_if(kLength, BPF_JLT, sizeof(Header), too_short);
  for (std::size_t offset = offsetof(Header, source); offset < sizeof(Header); offset += 4) {
    code.load_packet(BPF_W, ip + static_cast<std::int32_t>(offset));
    code.compute(BPF_XOR, kTuple, kResult);
  }
}

// Leaves the EtherType in kResult, in the host's byte order.
void read_ether_type(Assembler& code, PacketStart start, Label& not_ip) {
  if (start == PacketStart::kNetwork) {
    code.load(BPF_W, kResult, kContext, offsetof(__sk_buff, protocol));
    code.from_big_endian(kResult, 16);
    return;
  }
  // A tap's reader will find the tag in the frame, wherever the kernel keeps it now.
  code.load(BPF_W, kResult, kContext, offsetof(__sk_buff, vlan_present));
  code.jump_if(kResult, BPF_JNE, 0, not_ip);
  code.load_packet(BPF_H, offsetof(EthernetHeader, type));
}

void read_tuple(Assembler& code, PacketStart start) {
  const std::int32_t ip = start == PacketStart::kEthernet ? sizeof(EthernetHeader) : 0;
  const auto load_byte = [&](std::int32_t offset) { code.load_packet(BPF_B, ip + offset); };
  Label ipv6;
  Label transport;
  Label ports;
  Label done;
  code.move(kTuple, 0);
  code.load(BPF_W, kLength, kContext, offsetof(__sk_buff, len));
  code.compute(BPF_SUB, kLength, ip);
  read_ether_type(code, start, done);
  code.jump_if(kResult, BPF_JEQ, ether_type::kIpv6, ipv6);
  code.jump_if(kResult, BPF_JNE, ether_type::kIpv4, done);

  add_addresses<Ipv4Header>(code, ip, done);
  code.load_packet(BPF_H, ip + std::int32_t{offsetof(Ipv4Header, fragment)});
  code.jump_if(kResult, BPF_JSET, Ipv4Header::kFragmentBits, done);
  load_byte(offsetof(Ipv4Header, version_and_length));
  code.move(kPortsOffset, kResult);
  code.compute(BPF_AND, kPortsOffset, 0xf);
  code.compute(BPF_MUL, kPortsOffset, 4);
  load_byte(offsetof(Ipv4Header, protocol));
  code.jump(transport);

  code.bind(ipv6);
  add_addresses<Ipv6Header>(code, ip, done);
  code.move(kPortsOffset, sizeof(Ipv6Header));
  load_byte(offsetof(Ipv6Header, next_header));

  code.bind(transport);
  code.jump_if(kResult, BPF_JEQ, protocol::kTcp, ports);
  code.jump_if(kResult, BPF_JNE, protocol::kUdp, done);
  code.bind(ports);
  code.compute(BPF_SUB, kLength, sizeof(Ports));
  code.jump_if(kPortsOffset, BPF_JGT, kLength, done);
  code.compute(BPF_ADD, kPortsOffset, ip);
  code.load_packet(BPF_W, kPortsOffset);
  code.compute(BPF_XOR, kTuple, kResult);
  code.move(kPorts, kResult);
  Label end;
  code.jump(end);
  code.bind(done);
  code.move(kPorts, 0);
  code.bind(end);
}

// Without branches, each of which would double the paths that the verifier walks.
void hash_tuple(Assembler& code, Register tuple) {
  constexpr Register kTerm{1};
  code.move(kTerm, tuple);
  code.compute(BPF_RSH, kTerm, 16);
  code.compute(BPF_XOR, tuple, kTerm);
  code.move(kResult, 0);
  for (int bit = 0; bit < 16; ++bit) {
    code.move(kTerm, tuple);
    code.compute(BPF_RSH, kTerm, bit);
    code.compute(BPF_AND, kTerm, 1);
    code.compute(BPF_MUL, kTerm, toeplitz::term_of_bit(bit));
    code.compute(BPF_XOR, kResult, kTerm);
  }
}

void look_up_queue(Assembler& code, int map_descriptor, std::size_t buckets) {
  constexpr std::int16_t kKey = -4;
  Label absent;
  code.compute(BPF_AND, kResult, static_cast<std::int32_t>(buckets - 1));
  code.store(BPF_W, kStack, kKey, kResult);
  code.load_map(kFirstArgument, map_descriptor);
  code.move(kSecondArgument, kStack);
  code.compute(BPF_ADD, kSecondArgument, kKey);
  code.call(BPF_FUNC_map_lookup_elem);
  code.jump_if(kResult, BPF_JEQ, 0, absent);  // Never, but the verifier insists.
  code.load(BPF_W, kResult, kResult, 0);
  code.bind(absent);
}

// Moves the queue in kResult up if one of kPorts has priority.
void steer_priority(Assembler& code, PrioritySteering priority) {
  constexpr Register kQueue{9};
  constexpr Register kFlag{3};
  constexpr std::int16_t kKey = -4;
  Label regular;
  Label urgent;
  code.move(kQueue, kResult);
  code.move(kResult, 0);
  code.store(BPF_W, kStack, kKey, kResult);
  code.load_map(kFirstArgument, priority.map_descriptor);
  code.move(kSecondArgument, kStack);
  code.compute(BPF_ADD, kSecondArgument, kKey);
  code.call(BPF_FUNC_map_lookup_elem);
  code.jump_if(kResult, BPF_JEQ, 0, regular);
  for (const int shift : {0, 16}) {
    code.move(kFirstArgument, kPorts);
    code.compute(BPF_RSH, kFirstArgument, shift);
    code.compute(BPF_AND, kFirstArgument, 0xffff);
    code.compute(BPF_ADD, kFirstArgument, kResult);
    code.load(BPF_B, kFlag, kFirstArgument, 0);
    code.jump_if(kFlag, BPF_JNE, 0, urgent);
  }
  code.jump(regular);
  code.bind(urgent);
  code.compute(BPF_ADD, kQueue, static_cast<std::int32_t>(priority.offset));
  code.bind(regular);
  code.move(kResult, kQueue);
}

template <typename Header>
std::uint16_t hash_of(std::span<const std::uint8_t> packet) {
  if (packet.size() < sizeof(Header)) return 0;
  const auto& ip = header_at<Header>(packet.data());
  std::size_t ports_offset = sizeof(Header);
  std::uint8_t next = 0;
  if constexpr (std::is_same_v<Header, Ipv6Header>) {
    next = ip.next_header;
  } else if ((ip.fragment.value() & Ipv4Header::kFragmentBits) == 0) {
    next = ip.protocol;
    ports_offset = ip.header_length();
  }
  Tuple<decltype(Header::source)> tuple{.source = ip.source, .destination = ip.destination};
  if ((next == protocol::kTcp || next == protocol::kUdp) &&
      ports_offset + sizeof(Ports) <= packet.size()) {
    tuple.ports = header_at<Ports>(&packet[ports_offset]);
  }
  return toeplitz::hash(tuple);
}

}  // namespace

void choose_queue(Assembler& code, Register tuple, int map_descriptor, std::size_t buckets) {
  hash_tuple(code, tuple);
  look_up_queue(code, map_descriptor, buckets);
}

std::vector<bpf_insn> rss_program(int map_descriptor, std::size_t buckets, PacketStart start,
                                  std::optional<PrioritySteering> priority) {
  Assembler code;
  code.move(kContext, kFirstArgument);
  read_tuple(code, start);
  choose_queue(code, kTuple, map_descriptor, buckets);
  if (priority) steer_priority(code, *priority);
  code.exit();
  return code.finish();
}

std::uint16_t rss_hash(std::span<const std::uint8_t> frame) {
  if (frame.size() < sizeof(EthernetHeader)) return 0;
  const auto packet = frame.subspan(sizeof(EthernetHeader));
  switch (header_at<EthernetHeader>(frame.data()).type.value()) {
    case ether_type::kIpv4:
      return hash_of<Ipv4Header>(packet);
    case ether_type::kIpv6:
      return hash_of<Ipv6Header>(packet);
    default:
      return 0;
  }
}

}  // namespace flowshift
