// RUN: xasc-opt %s -p asc-unit-flags | filecheck %s
// RUN: xasc-opt %s -p asc-unit-flags 2>&1 >/dev/null | filecheck %s --check-prefix WHY

!a = memref<1024xf16, #asc.l0a>
!b = memref<1024xf16, #asc.l0b>
!c = memref<1024xf32, #asc.l0c>
!out = memref<32x32xf32>

// Only the last trip of the last product marks the result full.
// CHECK-LABEL: @two_products
// CHECK:       %[[NEVER:\w+]] = arith.cmpi eq, %c1{{\w*}}, %c0
// CHECK:       asc.mmad {{.*}} k %c32 unit_flag %[[NEVER]]
// CHECK:       scf.for %step
// CHECK:         %[[LAST:\w+]] = arith.cmpi eq, %left, %c0
// CHECK:         asc.mmad {{.*}} accumulate %true unit_flag %[[LAST]]
// CHECK:       asc.fixpipe {{.*}} unit_flag{{$}}
func.func @two_products(%y: !out, %n: index) {
  asc.assume %n in [3, 99]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c32 = arith.constant 32 : index
  %true = arith.constant true
  asc.launch cube %core to %c1 {
    %a = asc.alloc : !a
    %b = asc.alloc : !b
    scf.for %tile = %c0 to %n step %c1 {
      %c = asc.alloc : !c
      asc.mmad %a + %c0, %b + %c0 to %c + %c0 m %c32 n %c32 k %c32
      scf.for %step = %c1 to %n step %c2 {
        asc.mmad %a + %c0, %b + %c0 to %c + %c0 m %c32 n %c32 k %c32 accumulate %true
      }
      asc.fixpipe %c + %c0 to %y + %c0 rows %c32 columns %c32 src_pitch %c32 dst_pitch %c32
    }
  }
  func.return
}

// Each of these would leave a pipe waiting for ever, or a part of L0C full.
// CHECK-LABEL: @declined
// CHECK-NOT:   unit_flag
func.func @declined(%y: !out, %n: index, %maybe: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  asc.launch cube %core to %c1 {
    %a = asc.alloc : !a
    %b = asc.alloc : !b
    scf.for %tile = %c0 to %c32 step %c1 {
      // WHY: %no_trips gets no unit flags: a loop around its last product may have no trips
      %no_trips = asc.alloc : !c
      scf.for %step = %c0 to %n step %c1 {
        asc.mmad %a + %c0, %b + %c0 to %no_trips + %c0 m %c32 n %c32 k %c32
      }
      asc.fixpipe %no_trips + %c0 to %y + %c0 rows %c32 columns %c32 src_pitch %c32 dst_pitch %c32

      // WHY: %branch gets no unit flags: its last product stands in scf.if, and may not run
      %branch = asc.alloc : !c
      scf.if %maybe {
        asc.mmad %a + %c0, %b + %c0 to %branch + %c0 m %c32 n %c32 k %c32
      }
      asc.fixpipe %branch + %c0 to %y + %c0 rows %c32 columns %c32 src_pitch %c32 dst_pitch %c32

      // WHY: %no_depth gets no unit flags: k may be 0
      %no_depth = asc.alloc : !c
      asc.mmad %a + %c0, %b + %c0 to %no_depth + %c0 m %c32 n %c32 k %n
      asc.fixpipe %no_depth + %c0 to %y + %c0 rows %c32 columns %c32 src_pitch %c32 dst_pitch %c32

      // WHY: %part gets no unit flags: its copy may not read just the fractals that each product writes
      %part = asc.alloc : !c
      asc.mmad %a + %c0, %b + %c0 to %part + %c0 m %c32 n %c32 k %c32
      asc.fixpipe %part + %c0 to %y + %c0 rows %c32 columns %c16 src_pitch %c32 dst_pitch %c32

      // WHY: %twice gets no unit flags: it is not filled by products and then copied out once
      %twice = asc.alloc : !c
      asc.mmad %a + %c0, %b + %c0 to %twice + %c0 m %c32 n %c32 k %c32
      asc.fixpipe %twice + %c0 to %y + %c0 rows %c32 columns %c32 src_pitch %c32 dst_pitch %c32
      asc.fixpipe %twice + %c0 to %y + %c0 rows %c32 columns %c32 src_pitch %c32 dst_pitch %c32

      // Two slots overlap by themselves.
      // WHY-NOT: remark
      %slot = arith.remui %tile, %c2 : index
      %slots = asc.alloc slot %slot of 2 : !c
      asc.mmad %a + %c0, %b + %c0 to %slots + %c0 m %c32 n %c32 k %c32
      asc.fixpipe %slots + %c0 to %y + %c0 rows %c32 columns %c32 src_pitch %c32 dst_pitch %c32
    }
  }
  func.return
}
