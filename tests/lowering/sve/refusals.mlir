// RUN: not xasc-opt %examples/softmax_tail.mlir -p sve-set-chip 2>&1 | filecheck %s --check-prefix UB
// UB: softmax_tail.mlir:{{\d+}}:1: error: %{{\w+}} lies in Ascend's UB; sve-compile takes linalg

// RUN: not xasc-opt %examples/mx_matmul.mlir -p sve-set-chip 2>&1 | filecheck %s --check-prefix MX
// MX: error: asc.scaled_matmul is for Ascend

// RUN: not xasc-opt %examples/matmul.mlir -p asc-generalize,sve-tile 2>&1 | filecheck %s
// CHECK: matmul.mlir:10:{{\d+}}: error: can't lower linalg.matmul; run sve-lower-matmul first
