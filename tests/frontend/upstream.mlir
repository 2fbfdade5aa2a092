// REQUIRES: mlir-opt
// What mlir-opt prints is read, and what xasc-opt prints mlir-opt reads.
// RUN: %mlir-opt %S/linalg.mlir | xasc-opt | %mlir-opt | filecheck %s
// RUN: %mlir-opt %S/linalg.mlir --mlir-print-op-generic --mlir-print-debuginfo | xasc-opt --print-op-generic | %mlir-opt | filecheck %s
// RUN: %mlir-opt %S/linalg.mlir --mlir-print-debuginfo | xasc-opt -p asc-generalize | %mlir-opt | filecheck %s --check-prefix=GENERIC

// A kernel keeps its meaning through upstream's passes, and then through ours.
// RUN: %mlir-opt %examples/log_softmax.mlir --linalg-generalize-named-ops --linalg-fuse-elementwise-ops --canonicalize --one-shot-bufferize=bufferize-function-boundaries -o %t.mlir
// RUN: sed -i.bak 's/%%arg0/%%x/g' %t.mlir
// RUN: xasc check %t.mlir --oracle %examples/log_softmax.py -p asc-generalize --each-pass --sweep n=1,70

// CHECK: linalg.softmax dimension(1)
// CHECK: linalg.transpose

// GENERIC-NOT: linalg.{{add|softmax|reduce|map|fill|transpose|elementwise}}
// GENERIC: linalg.matmul
