target_sources(flowshift_threads PRIVATE
  board.cc corec.cc hermes.cc lender.cc metronome.cc scheduler.cc sharing.cc team.cc)
