// RUN: xasc-opt %s -p asc-set-chip | filecheck %s
// RUN: xasc check %s -p asc-set-chip
// RUN: not xasc-opt %s -p asc-compile{chip=ascend910b} 2>&1 | filecheck %s --check-prefix OTHER

// CHECK: builtin.module attributes {asc.chip = "ascend950"}
// OTHER: error: chip ascend910b is not supported; choose from ascend950
func.func @same(%x: f32) -> f32 {
  func.return %x : f32
}
