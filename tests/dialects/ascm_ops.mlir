// RUN: ROUNDTRIP

module attributes {asc.chip = "ascend910b"} {
func.func @ops(%x: memref<1024xf32, #asc.ub>, %n: index, %s: f32, %m: i64) {
  asc.vf {
    // CHECK: ascm.add %x + %n [%n, %n], %x + %n [%n, %n], %x + %n [%n, %n] repeats %n mask %n : f32
    ascm.add %x + %n [%n, %n], %x + %n [%n, %n], %x + %n [%n, %n] repeats %n mask %n : f32
    // CHECK-NEXT: asc.pipe_barrier v
    asc.pipe_barrier v
    // CHECK-NEXT: ascm.muls %x + %n, %x + %n, %s count %n : f32
    ascm.muls %x + %n, %x + %n, %s count %n : f32
    // CHECK-NEXT: ascm.duplicate %x + %n [%n, %n], %s repeats %n bits %m, %m : f32
    ascm.duplicate %x + %n [%n, %n], %s repeats %n bits %m, %m : f32
    // CHECK-NEXT: ascm.cast rint %x + %n, %x + %n count %n : f32 to bf16
    ascm.cast rint %x + %n, %x + %n count %n : f32 to bf16
    // CHECK-NEXT: ascm.cast %x + %n, %x + %n count %n : ui8 to f16
    ascm.cast %x + %n, %x + %n count %n : ui8 to f16
    // CHECK-NEXT: ascm.compare_scalar lt %x + %n, %x + %n [%n, %n], %s repeats %n : f32
    ascm.compare_scalar lt %x + %n, %x + %n [%n, %n], %s repeats %n : f32
    // CHECK-NEXT: ascm.reduce_repeat max %x + %n [%n], %x + %n [%n, %n] repeats %n mask %n : f16
    ascm.reduce_repeat max %x + %n [%n], %x + %n [%n, %n] repeats %n mask %n : f16
  }
  func.return
}
}
