// RUN: not xasc-opt %s -t 'sve-c{mian=true}' 2>&1 | filecheck %s
// RUN: not xasc-opt %s -t 'ascendc{main=3}' 2>&1 | filecheck %s --check-prefix VALUE

// CHECK: xasc: error: sve-c has no option mian; it has main, entry
// VALUE: xasc: error: option main of ascendc takes true or false, not 3
