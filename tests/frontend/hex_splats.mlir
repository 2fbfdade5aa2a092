// RUN: xasc-opt %s | xasc-opt | filecheck %s
// RUN: xasc-opt %s --print-op-generic | xasc-opt -o %t.mlir
// RUN: xasc run %t.mlir | filecheck %s --check-prefix VALUES

func.func @splats() -> (vector<4xf32>, tensor<2xf16>, vector<2xbf16>, vector<2xi32>) {
  // CHECK: dense<0x{{ff800000|FF800000}}> : vector<4xf32>
  // VALUES: [-inf -inf -inf -inf]
  %single = arith.constant dense<0xFF800000> : vector<4xf32>
  // VALUES: [-inf 2.]
  %half = arith.constant dense<[0xFC00, 2.0]> : tensor<2xf16>
  // VALUES: [-inf -inf]
  %brain = arith.constant dense<0xFF80> : vector<2xbf16>
  // VALUES: [255 255]
  %integer = arith.constant dense<0xFF> : vector<2xi32>
  func.return %single, %half, %brain, %integer : vector<4xf32>, tensor<2xf16>, vector<2xbf16>, vector<2xi32>
}
