; A fork-join pool on pthreads. All its state is in memory that the caller owns.
;
; A launch gives each thread one contiguous share of the tasks, so that consecutive kernels find their data in
; the same core's cache. A thread takes tasks from the front of its own share, and then from the back of the
; others'. The launch is over when the tasks are done, not when every thread has turned up: one that is asleep,
; descheduled or lost in a fork holds nothing up.
;
; A thread reads the job only after it has claimed tasks, and the job cannot change until they are reported done.
; So a thread that is late for one launch may safely join the next.

; Each group of fields has two cache lines to itself.
%pool.state = type {
  i32, i32, ptr, ptr, [104 x i8],   ; 0 launches so far, 1 stopping, 2 job, 3 its arguments
  i32, i32, [120 x i8],             ; 5 tasks not yet done, 6 status
  i32, i32, i64, [112 x i8],        ; 8 sleepers, 9 process, 10 threads that run, the caller's included
  [64 x i8], [64 x i8],             ; 12 mutex, 13 condition
  [0 x %pool.thread]                ; 14
}

; A share is one word: its next task in bits 0-23, its end in 24-47, and above them how many threads take part.
%pool.thread = type { i64, [56 x i8], ptr, i64, i64, [40 x i8] }   ; 0 share, 2 pool, 3 index, 4 pthread_t

declare i32 @clock_gettime(i32, ptr)
declare i32 @getpid()
declare i32 @sched_yield()
declare i32 @sigfillset(ptr)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_destroy(ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_destroy(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

define internal i64 @pool.nanoseconds() nounwind {
  %time = alloca { i64, i64 }
  call i32 @clock_gettime(i32 1, ptr %time)   ; CLOCK_MONOTONIC
  %both = load { i64, i64 }, ptr %time
  %seconds = extractvalue { i64, i64 } %both, 0
  %fraction = extractvalue { i64, i64 } %both, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  ret i64 %now
}

; Spin until "the word is %value" is %wanted, or give false after %limit nanoseconds. After 50 microseconds,
; offer the core to others between looks: the thread that we wait for may be one of them.
define internal i1 @pool.spin(ptr %word, i32 %value, i1 %wanted, i64 %limit) nounwind {
entry:
  br label %look
look:
  %attempt = phi i64 [0, %entry], [%next, %pause], [%next, %patient], [%next, %yield]
  %since = phi i64 [0, %entry], [%since, %pause], [%start, %patient], [%start, %yield]
  %found = load atomic i32, ptr %word acquire, align 4
  %equal = icmp eq i32 %found, %value
  %arrived = icmp eq i1 %equal, %wanted
  br i1 %arrived, label %yes, label %pause
pause:
  PAUSE
  %next = add i64 %attempt, 1
  %phase = and i64 %next, 31
  %timed = icmp eq i64 %phase, 0
  br i1 %timed, label %clock, label %look
clock:
  %now = call i64 @pool.nanoseconds()
  %unset = icmp eq i64 %since, 0
  %start = select i1 %unset, i64 %now, i64 %since
  %waited = sub i64 %now, %start
  %expired = icmp ugt i64 %waited, %limit
  br i1 %expired, label %no, label %patient
patient:
  %long = icmp ugt i64 %waited, 50000
  br i1 %long, label %yield, label %look
yield:
  call i32 @sched_yield()
  br label %look
yes:
  ret i1 true
no:
  ret i1 false
}

; Run tasks of the share of thread %owner until it is empty. Its owner takes a quarter of what is left at a time,
; and a thief a half.
define internal void @pool.drain(ptr %pool, i64 %owner, i64 %thread) nounwind {
entry:
  %share = getelementptr %pool.state, ptr %pool, i64 0, i32 14, i64 %owner, i32 0
  %job.at = getelementptr %pool.state, ptr %pool, i64 0, i32 2
  %arguments.at = getelementptr %pool.state, ptr %pool, i64 0, i32 3
  %left.at = getelementptr %pool.state, ptr %pool, i64 0, i32 5
  %status.at = getelementptr %pool.state, ptr %pool, i64 0, i32 6
  %own = icmp eq i64 %owner, %thread
  br label %look
look:
  %done = phi i64 [0, %entry], [%done, %claim], [%total, %run], [%total, %failed]
  %word = load atomic i64, ptr %share monotonic, align 8
  %next = and i64 %word, 16777215
  %upper = lshr i64 %word, 24
  %end = and i64 %upper, 16777215
  %threads = lshr i64 %word, 48
  %size = sub i64 %end, %next
  %any = icmp ne i64 %size, 0
  %invited = icmp ult i64 %thread, %threads   ; the others have no scratch space
  %go = and i1 %any, %invited
  br i1 %go, label %claim, label %finish
claim:
  %halvings = select i1 %own, i64 2, i64 1
  %fewer = sub i64 %size, 1
  %part = lshr i64 %fewer, %halvings
  %count = add i64 %part, 1
  %front.taken = add i64 %word, %count
  %shortening = shl i64 %count, 24
  %back.taken = sub i64 %word, %shortening
  %rest = select i1 %own, i64 %front.taken, i64 %back.taken
  %exchange = cmpxchg ptr %share, i64 %word, i64 %rest acquire monotonic
  %won = extractvalue { i64, i1 } %exchange, 1
  br i1 %won, label %run, label %look
run:
  %back = sub i64 %end, %count
  %first = select i1 %own, i64 %next, i64 %back
  %last = add i64 %first, %count
  %job = load ptr, ptr %job.at
  %arguments = load ptr, ptr %arguments.at
  %status = call i32 %job(ptr %arguments, i64 %first, i64 %last, i64 %thread)
  %total = add i64 %done, %count
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %look, label %failed
failed:
  store atomic i32 %status, ptr %status.at monotonic, align 4
  br label %look
finish:
  %worked = icmp ne i64 %done, 0
  br i1 %worked, label %report, label %leave
report:
  %amount = trunc i64 %done to i32
  atomicrmw sub ptr %left.at, i32 %amount release
  br label %leave
leave:
  ret void
}

define internal void @pool.work(ptr %pool, i64 %thread) nounwind {
entry:
  %share = getelementptr %pool.state, ptr %pool, i64 0, i32 14, i64 %thread, i32 0
  %word = load atomic i64, ptr %share monotonic, align 8
  %threads = lshr i64 %word, 48
  br label %visit
visit:
  %owner = phi i64 [%thread, %entry], [%neighbour, %visit]
  %visited = phi i64 [1, %entry], [%more, %visit]
  call void @pool.drain(ptr %pool, i64 %owner, i64 %thread)
  %following = add i64 %owner, 1
  %wraps = icmp uge i64 %following, %threads
  %neighbour = select i1 %wraps, i64 0, i64 %following
  %more = add i64 %visited, 1
  %again = icmp ult i64 %visited, %threads
  br i1 %again, label %visit, label %leave
leave:
  ret void
}

; A worker spins for a millisecond, which outlasts the gaps within a run, and then sleeps.
define internal ptr @pool.worker(ptr %record) nounwind {
entry:
  %pool.at = getelementptr %pool.thread, ptr %record, i64 0, i32 2
  %pool = load ptr, ptr %pool.at
  %thread.at = getelementptr %pool.thread, ptr %record, i64 0, i32 3
  %thread = load i64, ptr %thread.at
  %stopping.at = getelementptr %pool.state, ptr %pool, i64 0, i32 1
  %sleepers = getelementptr %pool.state, ptr %pool, i64 0, i32 8
  %mutex = getelementptr %pool.state, ptr %pool, i64 0, i32 12
  %condition = getelementptr %pool.state, ptr %pool, i64 0, i32 13
  br label %idle
idle:
  %seen = phi i32 [0, %entry], [%launch, %work]
  %called = call i1 @pool.spin(ptr %pool, i32 %seen, i1 false, i64 1000000)
  br i1 %called, label %awake, label %tired
tired:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i32 1 seq_cst
  br label %doze
doze:
  %latest = load atomic i32, ptr %pool seq_cst, align 4
  %nothing = icmp eq i32 %latest, %seen
  br i1 %nothing, label %sleep, label %rise
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %doze
rise:
  atomicrmw sub ptr %sleepers, i32 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %awake
awake:
  %launch = load atomic i32, ptr %pool acquire, align 4
  %stopping = load atomic i32, ptr %stopping.at monotonic, align 4
  %goes.on = icmp eq i32 %stopping, 0
  br i1 %goes.on, label %work, label %leave
work:
  call void @pool.work(ptr %pool, i64 %thread)
  br label %idle
leave:
  ret ptr null
}

define internal void @pool.announce(ptr %pool) nounwind {
entry:
  atomicrmw add ptr %pool, i32 1 seq_cst
  %sleepers.at = getelementptr %pool.state, ptr %pool, i64 0, i32 8
  %sleepers = load atomic i32, ptr %sleepers.at seq_cst, align 4
  %none = icmp eq i32 %sleepers, 0
  br i1 %none, label %leave, label %wake
wake:
  ; Passing through the mutex makes sure that a worker on its way to sleep has got there.
  %mutex = getelementptr %pool.state, ptr %pool, i64 0, i32 12
  %condition = getelementptr %pool.state, ptr %pool, i64 0, i32 13
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  br label %leave
leave:
  ret void
}

; Run %job on tasks 0 to %tasks, with the first %threads threads. Gives 0, or the status of a task that failed.
define internal i32 @pool.launch(ptr %pool, ptr %job, ptr %arguments, i64 %tasks, i64 %threads) nounwind {
entry:
  %job.at = getelementptr %pool.state, ptr %pool, i64 0, i32 2
  store ptr %job, ptr %job.at
  %arguments.at = getelementptr %pool.state, ptr %pool, i64 0, i32 3
  store ptr %arguments, ptr %arguments.at
  %left.at = getelementptr %pool.state, ptr %pool, i64 0, i32 5
  %left = trunc i64 %tasks to i32
  store atomic i32 %left, ptr %left.at monotonic, align 4
  %status.at = getelementptr %pool.state, ptr %pool, i64 0, i32 6
  store atomic i32 0, ptr %status.at monotonic, align 4
  %invitation = shl i64 %threads, 48
  br label %deal
deal:
  %thread = phi i64 [0, %entry], [%following, %deal]
  %begin = phi i64 [0, %entry], [%end, %deal]
  %following = add i64 %thread, 1
  %scaled = mul i64 %tasks, %following
  %end = udiv i64 %scaled, %threads
  %upper = shl i64 %end, 24
  %range = or i64 %upper, %begin
  %word = or i64 %range, %invitation
  %share = getelementptr %pool.state, ptr %pool, i64 0, i32 14, i64 %thread, i32 0
  store atomic i64 %word, ptr %share release, align 8
  %again = icmp ult i64 %following, %threads
  br i1 %again, label %deal, label %go
go:
  call void @pool.announce(ptr %pool)
  call void @pool.work(ptr %pool, i64 0)
  call i1 @pool.spin(ptr %left.at, i32 0, i1 true, i64 -1)
  %status = load atomic i32, ptr %status.at monotonic, align 4
  ret i32 %status
}

; Workers inherit the caller's CPU affinity, and take no signals. If the system refuses a thread, the rest do its share.
define internal void @pool.start(ptr %pool, i64 %threads) nounwind {
entry:
  %all = alloca [16 x i64]
  %mask = alloca [16 x i64]
  %past = getelementptr %pool.state, ptr null, i64 0, i32 14, i64 %threads
  %size = ptrtoint ptr %past to i64
  call void @llvm.memset.p0.i64(ptr %pool, i8 0, i64 %size, i1 false)
  %process = call i32 @getpid()
  %process.at = getelementptr %pool.state, ptr %pool, i64 0, i32 9
  store i32 %process, ptr %process.at
  %mutex = getelementptr %pool.state, ptr %pool, i64 0, i32 12
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  %condition = getelementptr %pool.state, ptr %pool, i64 0, i32 13
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  call i32 @sigfillset(ptr %all)
  call i32 @pthread_sigmask(i32 2, ptr %all, ptr %mask)   ; SIG_SETMASK
  br label %count
count:
  %thread = phi i64 [1, %entry], [%following, %create]
  %more = icmp ult i64 %thread, %threads
  br i1 %more, label %create, label %leave
create:
  %record = getelementptr %pool.state, ptr %pool, i64 0, i32 14, i64 %thread
  %pool.at = getelementptr %pool.thread, ptr %record, i64 0, i32 2
  store ptr %pool, ptr %pool.at
  %thread.at = getelementptr %pool.thread, ptr %record, i64 0, i32 3
  store i64 %thread, ptr %thread.at
  %handle.at = getelementptr %pool.thread, ptr %record, i64 0, i32 4
  %refusal = call i32 @pthread_create(ptr %handle.at, ptr null, ptr @pool.worker, ptr %record)
  %following = add i64 %thread, 1
  %created = icmp eq i32 %refusal, 0
  br i1 %created, label %count, label %leave
leave:
  %running.at = getelementptr %pool.state, ptr %pool, i64 0, i32 10
  store i64 %thread, ptr %running.at
  call i32 @pthread_sigmask(i32 2, ptr %mask, ptr null)
  ret void
}

; Whether the pool was started in this process, and not stopped since.
define internal i1 @pool.is.running(ptr %pool) nounwind {
  %process.at = getelementptr %pool.state, ptr %pool, i64 0, i32 9
  %started = load i32, ptr %process.at
  %process = call i32 @getpid()
  %same = icmp eq i32 %started, %process
  ret i1 %same
}

define internal void @pool.resume(ptr %pool, i64 %threads) nounwind {
entry:
  %running = call i1 @pool.is.running(ptr %pool)
  br i1 %running, label %leave, label %forked
forked:
  call void @pool.start(ptr %pool, i64 %threads)
  br label %leave
leave:
  ret void
}

define internal void @pool.stop(ptr %pool, i64 %threads) nounwind {
entry:
  %running = call i1 @pool.is.running(ptr %pool)
  br i1 %running, label %tell, label %leave
tell:
  %stopping.at = getelementptr %pool.state, ptr %pool, i64 0, i32 1
  store atomic i32 1, ptr %stopping.at monotonic, align 4
  call void @pool.announce(ptr %pool)
  %started.at = getelementptr %pool.state, ptr %pool, i64 0, i32 10
  %started = load i64, ptr %started.at
  br label %count
count:
  %thread = phi i64 [1, %tell], [%following, %join]
  %more = icmp ult i64 %thread, %started
  br i1 %more, label %join, label %release
join:
  %handle.at = getelementptr %pool.state, ptr %pool, i64 0, i32 14, i64 %thread, i32 4
  %handle = load i64, ptr %handle.at
  call i32 @pthread_join(i64 %handle, ptr null)
  %following = add i64 %thread, 1
  br label %count
release:
  %mutex = getelementptr %pool.state, ptr %pool, i64 0, i32 12
  call i32 @pthread_mutex_destroy(ptr %mutex)
  %condition = getelementptr %pool.state, ptr %pool, i64 0, i32 13
  call i32 @pthread_cond_destroy(ptr %condition)
  %process.at = getelementptr %pool.state, ptr %pool, i64 0, i32 9
  store i32 0, ptr %process.at
  br label %leave
leave:
  ret void
}
