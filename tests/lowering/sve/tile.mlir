// RUN: xasc-opt %s --split-input-file -p asc-generalize,asc-fuse,sve-tile | filecheck %s
// RUN: xasc-opt %s --split-input-file -p 'asc-generalize,asc-fuse,sve-tile{threads=true}' | filecheck %s --check-prefix THREADS

// Three arrays of 256 f32 to a row: 16 rows take three ways of L1.
func.func @rows(%x: tensor<64x256xf32>) -> tensor<64x256xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<64x256xf32>)
      outs(%x : tensor<64x256xf32>) -> tensor<64x256xf32>
  return %y : tensor<64x256xf32>
}
// CHECK-LABEL: @rows(%x: memref<64x256xf32>) -> memref<64x256xf32>
// CHECK:         %exp = memref.alloc() : memref<4096xf32>
// CHECK-NEXT:    scf.for %tile = %c0 to %c4 step %c1
// CHECK:           %x_tile = asc.view %x + %{{.*}} : memref<16x256xf32
// CHECK:           math.exp
// CHECK:           arith.divf
// CHECK-NOT:     scf.for

// THREADS-LABEL: @rows
// THREADS:         scf.for %tile
// THREADS:           %exp = memref.alloc() : memref<4096xf32>
// THREADS:         } {sve.threads}

// -----

// One pass over memory gains nothing from tiles, and adjacent axes become one.
func.func @one_pass(%x: memref<300x500xf32>) {
  linalg.exp ins(%x : memref<300x500xf32>) outs(%x : memref<300x500xf32>)
  return
}
// CHECK-LABEL: @one_pass
// CHECK-NOT:     {{scf.for|memref.alloc}}
// CHECK:         asc.view %x + %c0 : memref<150000xf32
// CHECK-NOT:     {{scf.for|memref.alloc}}

// THREADS-LABEL: @one_pass
// THREADS:         } {sve.threads}

// -----

// The sums replace what they are made from, so they wait in a buffer of their own.
func.func @late(%x: tensor<8x32xf32>, %w: memref<8xf32>) {
  %zero = arith.constant 0.0 : f32
  %old = bufferization.to_tensor %w restrict : memref<8xf32> to tensor<8xf32>
  %zeros = tensor.splat %zero : tensor<8xf32>
  %sums = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
      affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x, %old : tensor<8x32xf32>, tensor<8xf32>) outs(%zeros : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %term = arith.mulf %a, %b : f32
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  } -> tensor<8xf32>
  bufferization.materialize_in_destination %sums in writable %w : (tensor<8xf32>, memref<8xf32>) -> ()
  return
}
// CHECK-LABEL: @late
// CHECK:         %sums = memref.alloc() : memref<8xf32>
// CHECK:         "reduction"{{.*}} outs(%sums_tile
// CHECK:         ins(%sums_tile {{.*}} outs(%w_tile
