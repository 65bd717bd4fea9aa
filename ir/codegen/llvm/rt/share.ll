; Like pool.launch, for work whose size only the run knows, in units of %grain tasks. Little work wakes no thread.
define internal i32 @pool.share(ptr %pool, ptr %job, ptr %arguments, i64 %tasks, i64 %grain, i64 %most, i64 %useful) nounwind noinline {
entry:
  %padded = add i64 %tasks, %grain
  %last = sub i64 %padded, 1
  %units = udiv i64 %last, %grain
  %wanted = call i64 @llvm.umin.i64(i64 %most, i64 %useful)
  %threads = call i64 @llvm.umin.i64(i64 %wanted, i64 %units)
  %several = icmp ugt i64 %threads, 1
  br i1 %several, label %together, label %alone
together:
  %status = call i32 @pool.launch(ptr %pool, ptr %job, ptr %arguments, i64 %units, i64 %threads)
  ret i32 %status
alone:
  %own = call i32 %job(ptr %arguments, i64 0, i64 %units, i64 0)
  ret i32 %own
}
