// RUN: xasc-opt %s -p asc-rematerialize | filecheck %s

!reg = !ascv.reg<f32>

// Nine masks are live. Those with the fewest uses move, until eight are.
// CHECK-LABEL: @nine_masks
// CHECK:       asc.vf {
// CHECK-NEXT:    %m1 = ascv.create_mask b32 vl1
// CHECK-NEXT:    %m4 = ascv.create_mask b32 vl4
// CHECK:         %m2 = ascv.create_mask b32 vl2
// CHECK-NEXT:    %b = ascv.add %a, %x0, %m2
func.func @nine_masks(%x: memref<64xf32, #asc.ub>) {
  %c0 = arith.constant 0 : index
  asc.vf {
    %m1 = ascv.create_mask b32 vl1
    %m2 = ascv.create_mask b32 vl2
    %m3 = ascv.create_mask b32 vl3
    %m4 = ascv.create_mask b32 vl4
    %m5 = ascv.create_mask b32 vl8
    %m6 = ascv.create_mask b32 vl16
    %m7 = ascv.create_mask b32 vl32
    %m8 = ascv.create_mask b32 quarter
    %m9 = ascv.create_mask b32 all
    %x0 = ascv.load %x[%c0] : !reg
    %a = ascv.add %x0, %x0, %m1 : !reg
    %b = ascv.add %a, %x0, %m2 : !reg
    %c = ascv.add %b, %x0, %m3 : !reg
    %d = ascv.add %c, %x0, %m4 : !reg
    %e = ascv.add %d, %x0, %m5 : !reg
    %f = ascv.add %e, %x0, %m6 : !reg
    %g = ascv.add %f, %x0, %m7 : !reg
    %h = ascv.add %g, %x0, %m8 : !reg
    %i = ascv.select %h, %g, %m1 : !reg
    ascv.store %i, %x[%c0], %m9
  }
  func.return
}

// CHECK-LABEL: @enough_room
// CHECK:       %all = ascv.create_mask
// CHECK-NEXT:  %v = ascv.load
func.func @enough_room(%x: memref<64xf32, #asc.ub>) {
  %c0 = arith.constant 0 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    %v = ascv.load %x[%c0] : !reg
    ascv.store %v, %x[%c0], %all
  }
  func.return
}
