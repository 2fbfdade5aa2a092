// RUN: xasc-opt %s -p asc-set-chip | filecheck %s
// RUN: xasc-opt %s -p asc-set-chip{chip=ascend910b},asc-compile | filecheck %s --check-prefix A2
// RUN: not xasc-opt %s -p asc-compile{chip=ascend310} 2>&1 | filecheck %s --check-prefix OTHER

// CHECK: builtin.module attributes {asc.chip = "ascend950"}
// A2: builtin.module attributes {asc.chip = "ascend910b"}
// OTHER: error: chip ascend310 is not supported; choose from ascend950, ascend910b
func.func @same(%x: f32) -> f32 {
  func.return %x : f32
}
