//! The acceptor's side of GSS-API (RFC 2744), from MIT Kerberos's library.
//!
//! The library is loaded when Kerberos is configured, so that Skep runs where there is none.
#![expect(unsafe_code, reason = "calls a C library")]

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use libloading::Library;
use skep_model::{Result, bail, error};

const LIBRARY: &str = "libgssapi_krb5.so.2";
const USAGE_ACCEPT: c_int = 2;
const ANONYMOUS_FLAG: u32 = 64;
/// Kerberos 5, by its own object identifier and by the one that Windows gives it.
const KERBEROS: [&[u8]; 2] =
    [b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02", b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02"];

type Handle = *mut c_void;
/// For an optional argument that is always left out.
type Unused = *const c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    elements: *const u8,
}

/// A `gss_key_value_set_desc`.
#[repr(C)]
struct Store {
    count: u32,
    pairs: *const [*const c_char; 2],
}

/// Each function also takes a place for its minor status first, and returns its major status.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)+) => {
        struct Api {
            $($name: unsafe extern "C" fn(&mut u32, $($argument),*) -> u32,)+
            _library: Library,
        }

        impl Api {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of gssapi.h and gssapi_ext.h, and the library
                // stays loaded for as long as the pointers are kept.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Self { $($name: *library.get(stringify!($name))?,)+ _library: library })
                }
            }
        }
    };
}

functions! {
    gss_acquire_cred_from(Unused, u32, Unused, c_int, &Store, &mut Handle, Unused, Unused);
    gss_accept_sec_context(
        &mut Handle, Handle, &Buffer, Unused, Unused, Unused, &mut Buffer, Unused, Unused, Unused
    );
    gss_inquire_context(
        Handle, &mut Handle, &mut Handle, Unused, &mut *const Oid, &mut u32, Unused, Unused
    );
    gss_display_name(Handle, &mut Buffer, Unused);
    gss_display_status(u32, c_int, Unused, &mut u32, &mut Buffer);
    gss_wrap(Handle, c_int, u32, &Buffer, &mut c_int, &mut Buffer);
    gss_unwrap(Handle, &Buffer, &mut Buffer, &mut c_int, Unused);
    gss_release_buffer(&mut Buffer);
    gss_release_name(&mut Handle);
    gss_release_cred(&mut Handle);
    gss_delete_sec_context(&mut Handle, Unused);
}

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

impl Api {
    /// Makes a call that may fill a buffer. Gives its bytes, and the major and minor status.
    fn call(&self, function: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> (Vec<u8>, u32, u32) {
        let (mut minor, mut output) = (0, Buffer { length: 0, value: null() });
        let major = function(&mut minor, &mut output);
        if output.value.is_null() {
            return (Vec::new(), major, minor);
        }
        // SAFETY: the library has put `length` bytes there, which are copied before their release.
        unsafe {
            let bytes = std::slice::from_raw_parts(output.value, output.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut output);
            (bytes, major, minor)
        }
    }

    /// Any status but COMPLETE is a failure: Kerberos needs no second token, and a message that
    /// is repeated or out of order has been tampered with.
    fn checked(&self, function: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> Result<Vec<u8>> {
        let (status, kind) = match self.call(function) {
            (bytes, 0, _) => return Ok(bytes),
            (_, major, 0) => (major, 1),
            (_, _, minor) => (minor, 2),
        };
        // SAFETY: every pointer is valid for the call.
        let (text, ..) = self.call(|minor, text| unsafe {
            (self.gss_display_status)(minor, status, kind, null(), &mut 0, text)
        });
        bail!(Authentication, "Kerberos: {}", String::from_utf8_lossy(&text))
    }

    /// SAFETY: `name` must be the library's, and is released.
    unsafe fn take_name(&self, mut name: Handle) -> Result<Vec<u8>> {
        self.checked(|minor, text| unsafe {
            let major = (self.gss_display_name)(minor, name, text, null());
            (self.gss_release_name)(&mut 0, &mut name);
            major
        })
    }
}

/// Accepts tickets for any principal in a keytab.
#[derive(Clone)]
pub struct Acceptor {
    api: Arc<Api>,
    keytab: CString,
}

/// A client that has shown a good ticket.
pub struct Accepted {
    pub context: Context,
    /// The token that proves the server to the client, if it asked for one.
    pub reply: Vec<u8>,
    pub client: String,
    pub server: String,
}

impl Acceptor {
    pub fn new(keytab: &Path) -> Result<Self> {
        let api = Api::load().map_err(|_| {
            error!(Unsupported, "Kerberos needs {LIBRARY}, which cannot be loaded")
                .with_hint("install MIT Kerberos's libraries, such as libgssapi-krb5-2")
        })?;
        let name = CString::new([b"FILE:", keytab.as_os_str().as_bytes()].concat());
        let acceptor = Self { api: api.into(), keytab: name.map_err(std::io::Error::from)? };
        acceptor.with_keys(|_| Ok(Vec::new())).map_err(|error| error.context(keytab.display()))?;
        Ok(acceptor)
    }

    /// The keytab is read each time, so that new keys need no restart.
    fn with_keys(&self, work: impl FnOnce(Handle) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let (api, mut keys) = (&self.api, null_mut());
        let pair = [c"keytab".as_ptr(), self.keytab.as_ptr()];
        let (store, none) = (Store { count: 1, pairs: &pair }, null());
        // SAFETY: every pointer is valid for the call.
        api.checked(|minor, _| unsafe {
            (api.gss_acquire_cred_from)(
                minor,
                none,
                0,
                none,
                USAGE_ACCEPT,
                &store,
                &mut keys,
                none,
                none,
            )
        })?;
        let result = work(keys);
        // SAFETY: the keys are the library's, and are not used again.
        unsafe { (api.gss_release_cred)(&mut 0, &mut keys) };
        result
    }

    /// Takes a Kerberos token, bare or within SPNEGO. Blocks on the keytab and the replay cache.
    pub fn accept(&self, token: &[u8]) -> Result<Accepted> {
        let (api, token, none) = (&self.api, Buffer::of(token), null());
        let mut context = Context { api: api.clone(), handle: null_mut() };
        let handle = &mut context.handle;
        let reply = self.with_keys(|keys| {
            // SAFETY: every pointer is valid for the call.
            api.checked(|minor, reply| unsafe {
                (api.gss_accept_sec_context)(
                    minor, handle, keys, &token, none, none, none, reply, none, none, none,
                )
            })
        })?;
        let (mut client, mut server, mut mechanism, mut flags) =
            (null_mut(), null_mut(), null(), 0);
        // SAFETY: the context is complete. A call that succeeds gives two names to release, and
        // a mechanism in static storage.
        let (client, server, mechanism) = unsafe {
            api.checked(|minor, _| {
                (api.gss_inquire_context)(
                    minor,
                    *handle,
                    &mut client,
                    &mut server,
                    none,
                    &mut mechanism,
                    &mut flags,
                    none,
                    none,
                )
            })?;
            let bytes = |oid: &Oid| std::slice::from_raw_parts(oid.elements, oid.length as usize);
            (api.take_name(client), api.take_name(server), mechanism.as_ref().map(bytes))
        };
        if !mechanism.is_some_and(|oid| KERBEROS.contains(&oid)) || flags & ANONYMOUS_FLAG != 0 {
            bail!(Authentication, "The token is anonymous, or is not one of Kerberos");
        }
        let text = |name: Result<Vec<u8>>| {
            String::from_utf8(name?).map_err(|_| error!(Authentication, "A principal is not UTF-8"))
        };
        Ok(Accepted { context, reply, client: text(client)?, server: text(server)? })
    }
}

/// The keys and sequence numbers that one client shares with the server.
pub struct Context {
    api: Arc<Api>,
    handle: Handle,
}

// SAFETY: a context belongs to no thread, and only `&mut self` reaches it.
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

impl Context {
    /// Signs a message, and encrypts it if asked.
    pub fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>> {
        let (message, mut encrypted) = (Buffer::of(message), 0);
        // SAFETY: every pointer is valid for the call.
        let token = self.api.checked(|minor, token| unsafe {
            (self.api.gss_wrap)(
                minor,
                self.handle,
                encrypt.into(),
                0,
                &message,
                &mut encrypted,
                token,
            )
        })?;
        check_encrypted(encrypt, encrypted).map(|()| token)
    }

    pub fn unwrap(&mut self, token: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>> {
        let (token, mut encrypted) = (Buffer::of(token), 0);
        // SAFETY: every pointer is valid for the call.
        let message = self.api.checked(|minor, message| unsafe {
            (self.api.gss_unwrap)(minor, self.handle, &token, message, &mut encrypted, null())
        })?;
        check_encrypted(must_be_encrypted, encrypted).map(|()| message)
    }
}

fn check_encrypted(wanted: bool, state: c_int) -> Result<()> {
    if wanted && state == 0 {
        bail!(Authentication, "Kerberos: a message is not encrypted, as was agreed");
    }
    Ok(())
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the context is the library's, and is not used again.
            unsafe { (self.api.gss_delete_sec_context)(&mut 0, &mut self.handle, null()) };
        }
    }
}
