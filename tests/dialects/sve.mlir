// RUN: xasc-opt %s --print-op-generic | xasc-opt | filecheck %s

func.func @syntax(%x: memref<?xf32>, %n: index, %s: f32, %y: memref<?xf32, strided<[?]>>) {
  %all = sve.ptrue b32
  %p = sve.whilelt b32 %n, %n
  %a = sve.ld1 %p, %x + %n : !sve.vec<f32>
  %b = sve.dup %s : !sve.vec<f32>
  %c = sve.mla merge %p, %a, %b, %b : !sve.vec<f32>
  %h = sve.cvt %p, %c : !sve.vec<f16>
  %u = sve.reinterpret %h : !sve.vec<ui32>
  %t = sve.tag %x tag 65 : memref<?xf32>
  sve.st1 %p, %t + %n, %u bytes 2
  sve.prefetch l1 load %t + %n
  %d = sve.tmad %a, %b term 3 : !sve.vec<f32>
  %e = sve.function exp %all, %d : !sve.vec<f32>
  %q = sve.cmp lt %all, %d, %e
  %sum = sve.reduce add %q, %e : f32
  %inc = sve.stride %y axis 0 : memref<?xf32, strided<[?]>>
  return
}
// CHECK:      %all = sve.ptrue b32
// CHECK-NEXT: %p = sve.whilelt b32 %n, %n
// CHECK-NEXT: %a = sve.ld1 %p, %x + %n : !sve.vec<f32>
// CHECK-NEXT: %b = sve.dup %s : !sve.vec<f32>
// CHECK-NEXT: %c = sve.mla merge %p, %a, %b, %b : !sve.vec<f32>
// CHECK-NEXT: %h = sve.cvt %p, %c : !sve.vec<f16>
// CHECK-NEXT: %u = sve.reinterpret %h : !sve.vec<ui32>
// CHECK-NEXT: %t = sve.tag %x tag 65 : memref<?xf32>
// CHECK-NEXT: sve.st1 %p, %t + %n, %u bytes 2
// CHECK-NEXT: sve.prefetch l1 load %t + %n
// CHECK-NEXT: %d = sve.tmad %a, %b term 3 : !sve.vec<f32>
// CHECK-NEXT: %e = sve.function exp %all, %d : !sve.vec<f32>
// CHECK-NEXT: %q = sve.cmp lt %all, %d, %e
// CHECK-NEXT: %sum = sve.reduce add %q, %e : f32
// CHECK-NEXT: %inc = sve.stride %y axis 0 : memref<?xf32, strided<[?]>>
