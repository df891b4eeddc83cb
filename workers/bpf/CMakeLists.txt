# These compile as one file with the ports that use them.
target_sources(flowshift_live PRIVATE bpf.cc bpf_reta.cc)
flowshift_bpf_object(flowshift_live redirect kRedirectObject redirect.bpf.c)
flowshift_bpf_object(flowshift_live steering kSteeringObject steering.bpf.c)
