// RUN: xasc-opt %s -p 'sve-lower-matmul{kernel_rows=2 kernel_vectors=1 block_k=64 block_n=64 flush=16 threads=true}' 2>&1 | filecheck %s
// RUN: not xasc-opt %s -p 'sve-lower-matmul{kernel_rows=7 kernel_vectors=4}' 2>&1 | filecheck %s --check-prefix LARGE

func.func @halves(%a: memref<?x?xf16>, %b: memref<?x?xf16>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf16>, memref<?x?xf16>) outs(%c : memref<?x?xf32>)
  return
}
// CHECK:       remark: a microkernel of 2 x 1 has 2 of the 18 accumulators that keep the pipes busy
// CHECK:       @halves({{.*}}) attributes {sve.f16_sums = 16 : i64}
// CHECK:         asc.bound %{{.*}} in [1, 64]
// CHECK:         asc.bound %{{.*}} in [0, 64]
// CHECK:         } {sve.threads}
// CHECK:         scf.for %m_panel
// CHECK:           %left_panel = memref.alloc()
// CHECK:           %wide_sums = memref.alloc()
// CHECK:           scf.for %n_panel
// CHECK:               asc.bound %{{.*}} in [1, 16]
// CHECK-COUNT-2:       sve.mul %{{.*}} : !sve.vec<f16>
// CHECK-COUNT-2:       sve.mla %{{.*}} : !sve.vec<f16>
// CHECK-COUNT-4:       sve.cvt %{{.*}} : !sve.vec<f32>
// CHECK:         } {sve.threads}

// LARGE: a microkernel of 7 x 4 needs 33 vector registers, and there are 32
