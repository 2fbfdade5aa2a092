// RUN: xasc-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

func.func @f(%x: tensor<4xf16>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.round_tf32: takes a tensor of f32, and gives the same type
  %y = asc.round_tf32 %x : tensor<4xf16>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: expected one of f21x3, f18x7
  %y = asc.pack f20x3 %x : tensor<2x2xi32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.pack: the floats are f32, with at least one axis; not tensor<f32>
  %y = asc.pack f21x3 %x : tensor<1x2xi32>
  return
}

// -----

func.func @f(%x: tensor<4xf64>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.pack: the floats are f32, with at least one axis; not tensor<4xf64>
  %y = asc.pack f21x3 %x : tensor<2x2xi32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.pack: tensor<4xf32> packs into tensor<2x2xi32>, not tensor<1x2xi32>
  %y = asc.pack f21x3 %x : tensor<1x2xi32>
  return
}

// -----

func.func @f(%x: tensor<2000000000xf32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.pack: a row has at most 2^30 floats, not 2000000000
  %y = asc.pack f21x3 %x : tensor<?x2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x2xi32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.unpack: tensor<8xf32> packs into tensor<2x4xi32>, not tensor<2x2xi32>
  %y = asc.unpack f18x7 %x : tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<?x4xi32>) {
  // CHECK: .mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: asc.unpack: takes the length of a row if, and only if, its type has none
  %y = asc.unpack f18x7 %x : tensor<?xf32>
  return
}
