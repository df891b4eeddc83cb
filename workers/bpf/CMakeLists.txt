# These compile as one file with the ports that use them.
target_sources(flowshift_live PRIVATE bpf.cc bpf_reta.cc rss_program.cc)
